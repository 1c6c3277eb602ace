//! A kernel, and what it says of itself.

use crate::call::{Call, Memories};
use crate::json::Json;
use crate::memory::Packed;
use crate::params::{wire_name, Key, OpParams, Value};
use crate::precision::Precision;
use crate::tensor::Input;
use std::marker::PhantomData;
use std::sync::Arc;

type Run = Box<dyn FnMut(&Call)>;
/// Its answer to `supports`, if it refuses these params.
type Rule = Box<dyn Fn(&Json) -> Option<Json>>;
type Pack = Box<dyn FnMut(Input, &Json) -> Packed>;
type Lists = Vec<(&'static str, Json)>;

/// What `kernel` in an [op's module](crate::ops) gives. It takes f32 in dense rows of any size, until told otherwise.
///
/// ```
/// use opdiff::{ops::softmax, Dtype};
/// # fn run(_: &mut softmax::Operands, _: &softmax::Params) {}
///
/// let kernel = softmax::kernel(run)
///     .accepts(|p| p.act_type, [Dtype::F32, Dtype::F16])
///     .supports(|p| p.cols % 8 == 0, "rows of whole vectors");
/// ```
#[must_use]
pub struct Kernel<P>(pub(crate) AnyKernel, PhantomData<P>);

/// A kernel without its op's types.
pub(crate) struct AnyKernel {
    pub op: &'static str,
    pub name: Option<String>,
    accepts: Lists,
    params: Lists,
    rules: Vec<Rule>,
    precision: Json,
    precision_by: Option<Rule>,
    pack: Option<Pack>,
    pub run: Run,
}

fn list<T: Value>(values: impl IntoIterator<Item = T>) -> Json {
    Json::List(values.into_iter().map(|value| value.to_json()).collect())
}

impl<P: OpParams> Kernel<P> {
    #[doc(hidden)]
    pub fn new(run: Run) -> Self {
        Kernel(AnyKernel::new(wire_name(P::OP), run), PhantomData)
    }

    /// Its name in reports and for `--kernel`. Several kernels of one op each need one.
    pub fn name(mut self, name: &str) -> Self {
        self.0.name = Some(name.to_owned());
        self
    }

    /// The values of a convention that it takes, in place of the default: `.accepts(|p| p.strided, [false, true])`.
    pub fn accepts<T: Value>(mut self, key: fn(P::Conventions) -> Key<T>, values: impl IntoIterator<Item = T>) -> Self {
        self.0.accepts.push((key(Default::default()).0, list(values)));
        self
    }

    /// The only values of any other param that it takes: `.params(|p| p.head_dim, [64, 128])`.
    pub fn params<T: Value>(mut self, key: fn(P::Shapes) -> Key<T>, values: impl IntoIterator<Item = T>) -> Self {
        self.0.params.push((key(Default::default()).0, list(values)));
        self
    }

    /// The same, where the values follow from other params: `.params_by(|p| p.value_dim, |p| [p.key_dim])`.
    pub fn params_by<T: Value, Values: IntoIterator<Item = T>>(
        mut self,
        key: fn(P::Shapes) -> Key<T>,
        values: impl Fn(&P) -> Values + 'static,
    ) -> Self {
        let name = key(Default::default()).0;
        self.0.rules.push(Box::new(move |params| {
            let values = list(values(&P::read(params)));
            let given = T::from_json(&params[name]).map_or(Json::Null, |value| value.to_json());
            (!values.list().contains(&given)).then(|| Json::object([("instead", Json::object([(name, values)]))]))
        }));
        self
    }

    /// It runs only the cases for which `rule` holds. The others are skipped with this reason, or moved to where it does.
    pub fn supports(mut self, rule: impl Fn(&P) -> bool + 'static, reason: &str) -> Self {
        let reason = Json::from(reason);
        self.0.rules.push(Box::new(move |params| (!rule(&P::read(params))).then(|| reason.clone())));
        self
    }

    /// Skips it on a machine that lacks something: `.needs(is_x86_feature_detected!("avx512f"), "no AVX-512")`.
    pub fn needs(mut self, is_met: bool, reason: &str) -> Self {
        if !is_met {
            let answer = Json::object([("absent", reason.into())]);
            self.0.rules.insert(0, Box::new(move |_| Some(answer.clone())));
        }
        self
    }

    /// What it computes in, if that is less than f32.
    pub fn precision(mut self, precision: Precision) -> Self {
        self.0.precision = precision.into_json();
        self
    }

    /// The same, where that depends on the params.
    pub fn precision_by(mut self, precision: impl Fn(&P) -> Precision + 'static) -> Self {
        self.0.precision_by = Some(Box::new(move |params| Some(precision(&P::read(params)).into_json())));
        self
    }

    /// Repacks or uploads the operand `w`, once for each weight. The kernel gets the result from [`Input::packed`], and
    /// it is dropped when opdiff frees the weight.
    pub fn pack<T: Send + Sync + 'static>(mut self, mut pack: impl FnMut(Input, &P) -> T + 'static) -> Self {
        self.0.pack = Some(Box::new(move |w, params| Arc::new(pack(w, &P::read(params)))));
        self
    }
}

impl AnyKernel {
    fn new(op: &'static str, run: Run) -> AnyKernel {
        let (accepts, params, rules) = Default::default();
        AnyKernel { op, name: None, accepts, params, rules, precision: Json::Null, precision_by: None, pack: None, run }
    }

    /// Its part of the hello.
    pub fn describe(&self) -> Json {
        Json::object([
            ("name", self.name.as_deref().map_or(Json::Null, Json::from)),
            ("accepts", Json::object(self.accepts.clone())),
            ("params", Json::object(self.params.clone())),
            ("precision", self.precision.clone()),
            ("supports", Json::Bool(!self.rules.is_empty() || self.precision_by.is_some())),
            ("packs", Json::Bool(self.pack.is_some())),
        ])
    }

    pub fn answer(&self, params: &Json) -> Json {
        self.rules.iter().chain(&self.precision_by).find_map(|rule| rule(params)).unwrap_or(Json::Bool(true))
    }

    /// Gives the call's `w` its packed form, which is made if this kernel has not met it in this layout.
    pub fn pack_weights(&mut self, call: &mut Call, memories: &mut Memories) {
        if let (Some(pack), Some(index)) = (&mut self.pack, call.views.iter().position(|view| view.name == "w")) {
            let w = &call.views[index];
            let key = format!("{:?}", (self.op, &self.name, w.dtype, &w.shape, w.row_stride, w.offset));
            let known = &mut memories.get_mut(&w.slot).expect("a view has its memory").packed;
            let place = known.iter().position(|entry| entry.0 == key).unwrap_or_else(|| {
                known.push((key, pack(Input::new(w), call.params())));
                known.len() - 1
            });
            call.views[index].packed = Some(known[place].1.clone());
        }
    }
}
