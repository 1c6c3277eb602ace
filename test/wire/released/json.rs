//! As much of JSON as opdiff's requests need. With Cargo at hand, use serde_json.

use std::collections::HashMap;
use std::iter::Peekable;
use std::ops::Index;
use std::str::Chars;

#[derive(PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Json>),
    Object(HashMap<String, Json>),
}

impl Json {
    pub fn parse(text: &str) -> Json {
        Parser(text.chars().peekable()).value()
    }

    pub fn number(&self) -> f64 {
        match self {
            Json::Number(number) => *number,
            _ => panic!("not a number"),
        }
    }

    pub fn size(&self) -> usize {
        self.number() as usize
    }

    pub fn text(&self) -> &str {
        match self {
            Json::Text(text) => text,
            _ => panic!("not a string"),
        }
    }

    /// A missing list is an empty one.
    pub fn list(&self) -> &[Json] {
        match self {
            Json::List(items) => items,
            _ => &[],
        }
    }
}

/// A missing field is `Null`.
impl Index<&str> for Json {
    type Output = Json;

    fn index(&self, name: &str) -> &Json {
        match self {
            Json::Object(fields) => fields.get(name).unwrap_or(&Json::Null),
            _ => &Json::Null,
        }
    }
}

/// opdiff writes no white space, and the strings in a backend's requests have no escapes.
struct Parser<'a>(Peekable<Chars<'a>>);

impl Parser<'_> {
    fn value(&mut self) -> Json {
        match self.0.peek() {
            Some('"') => Json::Text(self.string()),
            Some('[') => Json::List(self.items(']', Self::value)),
            Some('{') => Json::Object(self.items('}', Self::field).into_iter().collect()),
            _ => self.word(),
        }
    }

    fn string(&mut self) -> String {
        self.0.by_ref().skip(1).take_while(|&c| c != '"').collect()
    }

    fn field(&mut self) -> (String, Json) {
        let name = self.string();
        assert_eq!(self.0.next(), Some(':'));
        (name, self.value())
    }

    fn items<T>(&mut self, closer: char, item: fn(&mut Self) -> T) -> Vec<T> {
        self.0.next();
        let mut items = Vec::new();
        while self.0.next_if_eq(&closer).is_none() {
            items.push(item(self));
            self.0.next_if_eq(&',');
        }
        items
    }

    fn word(&mut self) -> Json {
        let word: String = std::iter::from_fn(|| self.0.next_if(|c| !",]}".contains(*c))).collect();
        match word.as_str() {
            "null" => Json::Null,
            "true" => Json::Bool(true),
            "false" => Json::Bool(false),
            number => Json::Number(number.parse().expect("not JSON")),
        }
    }
}
