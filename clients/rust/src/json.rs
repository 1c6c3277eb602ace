//! The JSON of frames' headers.

use std::fmt::{self, Display, Formatter, Write};
use std::iter::Peekable;
use std::ops::Index;
use std::str::Chars;

/// A JSON value.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Json {
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub(crate) fn parse(text: &str) -> Option<Json> {
        let mut parser = Parser(text.chars().peekable());
        let value = parser.value()?;
        parser.peek().is_none().then_some(value)
    }

    /// Replies have no `null`, so such fields are left out.
    pub(crate) fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
        let given = fields.into_iter().filter(|(_, value)| *value != Json::Null);
        Json::Object(given.map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// The text, if it is a string.
    pub fn text(&self) -> Option<&str> {
        match self {
            Json::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn number(&self) -> Option<f64> {
        match self {
            Json::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub(crate) fn size(&self) -> Option<usize> {
        self.number().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as usize)
    }

    /// A missing list is an empty one.
    pub(crate) fn list(&self) -> &[Json] {
        match self {
            Json::List(items) => items,
            _ => &[],
        }
    }

    pub(crate) fn fields(&self) -> &[(String, Json)] {
        match self {
            Json::Object(fields) => fields,
            _ => &[],
        }
    }
}

/// A missing field is `Null`.
impl Index<&str> for Json {
    type Output = Json;

    fn index(&self, name: &str) -> &Json {
        self.fields().iter().find(|(key, _)| key == name).map_or(&Json::Null, |(_, value)| value)
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Json {
        Json::Text(text.to_owned())
    }
}

fn write_text(out: &mut Formatter, text: &str) -> fmt::Result {
    out.write_char('"')?;
    for letter in text.chars() {
        match letter {
            '"' | '\\' => write!(out, "\\{letter}")?,
            '\0'..='\x1f' => write!(out, "\\u{:04x}", letter as u32)?,
            _ => out.write_char(letter)?,
        }
    }
    out.write_char('"')
}

impl Display for Json {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { "," };
        match self {
            Json::Bool(flag) => write!(out, "{flag}"),
            Json::Number(number) if number.is_finite() => write!(out, "{number}"),
            Json::Null | Json::Number(_) => out.write_str("null"),
            Json::Text(text) => write_text(out, text),
            Json::List(items) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{item}", comma(index))?;
                }
                out.write_char(']')
            }
            Json::Object(fields) => {
                out.write_char('{')?;
                for (index, (name, value)) in fields.iter().enumerate() {
                    out.write_str(comma(index))?;
                    write_text(out, name)?;
                    write!(out, ":{value}")?;
                }
                out.write_char('}')
            }
        }
    }
}

struct Parser<'a>(Peekable<Chars<'a>>);

impl Parser<'_> {
    /// The next character that is not white space.
    fn peek(&mut self) -> Option<char> {
        while self.0.next_if(char::is_ascii_whitespace).is_some() {}
        self.0.peek().copied()
    }

    fn take(&mut self, wanted: char) -> Option<char> {
        self.peek();
        self.0.next_if_eq(&wanted)
    }

    fn value(&mut self) -> Option<Json> {
        match self.peek()? {
            '"' => self.string().map(Json::Text),
            '[' => self.items(']', Self::value).map(Json::List),
            '{' => self.items('}', Self::field).map(Json::Object),
            _ => self.word(),
        }
    }

    fn string(&mut self) -> Option<String> {
        self.take('"')?;
        // An escape may be half of a character.
        let mut units = Vec::new();
        loop {
            match self.0.next()? {
                '"' => return Some(String::from_utf16_lossy(&units)),
                '\\' => units.push(self.escape()?),
                letter => units.extend_from_slice(letter.encode_utf16(&mut [0; 2])),
            }
        }
    }

    fn escape(&mut self) -> Option<u16> {
        match self.0.next()? {
            'u' => u16::from_str_radix(&self.0.by_ref().take(4).collect::<String>(), 16).ok(),
            letter => "\"\\/bfnrt".find(letter).map(|index| b"\"\\/\x08\x0c\n\r\t"[index].into()),
        }
    }

    fn field(&mut self) -> Option<(String, Json)> {
        let name = self.string()?;
        self.take(':')?;
        Some((name, self.value()?))
    }

    fn items<T>(&mut self, closer: char, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.0.next();
        let mut items = Vec::new();
        while self.take(closer).is_none() {
            if !items.is_empty() {
                self.take(',')?;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    fn word(&mut self) -> Option<Json> {
        let word: String = std::iter::from_fn(|| self.0.next_if(|letter| !",]} \t\r\n".contains(*letter))).collect();
        match word.as_str() {
            "null" => Some(Json::Null),
            "true" => Some(Json::Bool(true)),
            "false" => Some(Json::Bool(false)),
            number => number.parse().ok().map(Json::Number),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Json;

    #[test]
    fn reads_and_writes() {
        let json = Json::parse(r#"{"a": [1e-7, -2, true], "b\"": "\n\\é\ud83d\ude00", "c": {}}"#).unwrap();
        assert_eq!(json["a"].list(), [Json::Number(1e-7), Json::Number(-2.0), Json::Bool(true)]);
        assert_eq!(json["b\""].text(), Some("\n\\é😀"));
        assert_eq!(json.to_string(), r#"{"a":[0.0000001,-2,true],"b\"":"\u000a\\é😀","c":{}}"#);
    }

    #[test]
    fn refuses_what_is_not_json() {
        for text in ["", "{", "[1 2]", "[1,]", r#"{"a"}"#, r#""\x""#, "{} {}"] {
            assert_eq!(Json::parse(text), None, "{text}");
        }
    }
}
