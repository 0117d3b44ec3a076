//! The named values that must stay the same when a run resumes.

use serde_json::{Map, Value};

/// The value of a [setting](super::RunOptions::setting): a number, a `bool`, a text, or an `Option` of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting(Value);

macro_rules! setting_from {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Setting {
            fn from(value: $kind) -> Self {
                Self(value.into())
            }
        }
    )*};
}

setting_from!(bool, i32, i64, u32, u64, usize, &str, String);

impl From<f64> for Setting {
    fn from(value: f64) -> Self {
        // JSON has no infinity.
        Self(if value.is_finite() { value.into() } else { value.to_string().into() })
    }
}

impl From<f32> for Setting {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}

impl<T: Into<Self>> From<Option<T>> for Setting {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(Value::Null), Into::into)
    }
}

/// In the order that they were given, which is the order of comparison.
#[derive(Clone, Debug, Default)]
pub(super) struct NamedSettings(Vec<(String, Value)>);

impl NamedSettings {
    pub fn set(&mut self, name: &str, value: Setting) {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.into(), value.0));
    }

    pub fn to_json(&self) -> String {
        Value::Object(self.0.iter().cloned().collect()).to_string()
    }

    /// Names the first setting that differs from those in `json`. One that is new since then fits.
    pub fn check(&self, json: &str) -> Result<(), String> {
        let parse =
            |json: &str| serde_json::from_str::<Map<_, _>>(json).map_err(|_| "its settings cannot be read");
        // Both sides are parsed, since parsing may change a float's last bit.
        let (saved, own) = (parse(json)?, parse(&self.to_json())?);
        let differs = |(name, _): &&(String, Value)| saved.get(name).is_some_and(|was| *was != own[name]);
        match self.0.iter().find(differs) {
            Some((name, now)) => Err(format!("`{name}` is {} there but {now} here", saved[name])),
            None => Ok(()),
        }
    }
}
