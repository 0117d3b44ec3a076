//! A language model of whichever family its checkpoint names.

use omega::Result;
use omega::data::text::Ids;
use omega::models::sizes::{AnySizes, Features, ModelWidth, Vocab};
use omega::models::{self, Architecture, Config, LanguageModel, Names, Pretrained};
use omega::module::{Copies, Path, Visitor};
use omega::prelude::*;

macro_rules! families {
    ($($(#[cfg($feature:meta)])? $model_type:literal => $family:ident($model:ty),)*) => {
        /// A language model of whichever family its checkpoint names, with the sizes that it gives.
        ///
        /// It generates, trains and saves as the model inside it does, whose parameters' names it keeps.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum AutoLanguageModel {
            $($(#[cfg($feature)])? #[doc = concat!("`", $model_type, "`.")] $family($model),)*
        }

        /// A family of [`AutoLanguageModel`], with its options.
        #[derive(Clone)]
        pub enum FamilyOptions {
            $($(#[cfg($feature)])? $family(<$model as Module>::Options),)*
        }

        impl AutoLanguageModel {
            /// The `model_type` of each family that this build knows.
            pub const FAMILIES: &[&str] = &[$($(#[cfg($feature)])? $model_type,)*];
        }

        #[diagnostic::do_not_recommend]
        impl Module for AutoLanguageModel {
            type Options = FamilyOptions;

            fn options() -> FamilyOptions {
                FamilyOptions::Llama(models::AnyLlama::options())
            }

            fn init_with(init: &mut Init, options: FamilyOptions) -> Self {
                match options {
                    $($(#[cfg($feature)])?
                    FamilyOptions::$family(options) => Self::$family(Module::init_with(init, options)),)*
                }
            }

            fn visit(&self, path: &Path<'_>, visitor: &mut Visitor<'_>) {
                match self { $($(#[cfg($feature)])? Self::$family(model) => model.visit(path, visitor),)* }
            }

            fn duplicate(&self, copies: &mut Copies) -> Self {
                match self { $($(#[cfg($feature)])? Self::$family(model) => Self::$family(model.duplicate(copies)),)* }
            }
        }

        impl LanguageModel for AutoLanguageModel {
            type Width = ModelWidth;
            type Vocab = Vocab;

            fn features(&self, tokens: Ids, cx: &Ctx) -> Features<AnySizes> {
                match self { $($(#[cfg($feature)])? Self::$family(model) => model.features(tokens, cx),)* }
            }

            fn head(&self) -> &LinearOf<ModelWidth, Vocab> {
                match self { $($(#[cfg($feature)])? Self::$family(model) => model.head(),)* }
            }

            fn context(&self) -> usize {
                match self { $($(#[cfg($feature)])? Self::$family(model) => model.context(),)* }
            }

            fn is_cacheable(&self) -> bool {
                match self { $($(#[cfg($feature)])? Self::$family(model) => model.is_cacheable(),)* }
            }
        }

        impl Architecture for AutoLanguageModel {
            fn fixed() -> Config {
                Config::new()
            }

            fn fixed_for(config: &Config) -> Result<Config> {
                match config.get::<String>("model_type")?.as_deref() {
                    $($(#[cfg($feature)])? Some($model_type) => Ok(<$model>::fixed()),)*
                    _ => Err(unknown_family(config)),
                }
            }

            fn options_from(files: &Pretrained) -> Result<FamilyOptions> {
                match files.config().get::<String>("model_type")?.as_deref() {
                    $($(#[cfg($feature)])? Some($model_type) => <$model>::options_from(files).map(FamilyOptions::$family),)*
                    _ => Err(unknown_family(files.config())),
                }
            }

            fn settings(&self) -> Config {
                match self { $($(#[cfg($feature)])? Self::$family(model) => <$model>::fixed().and(model.settings()),)* }
            }

            fn own_names(&self) -> Names {
                match self { $($(#[cfg($feature)])? Self::$family(model) => model.own_names(),)* }
            }
        }
    };
}

families! {
    "gpt2" => Gpt2(models::AnyGpt2),
    "llama" => Llama(models::AnyLlama),
    #[cfg(feature = "decoders")] "qwen2" => Qwen2(models::AnyQwen2),
    #[cfg(feature = "decoders")] "qwen3" => Qwen3(models::AnyQwen3),
    #[cfg(feature = "decoders")] "mistral" => Mistral(models::AnyMistral),
    #[cfg(feature = "decoders")] "gemma3_text" => Gemma3(models::AnyGemma3),
}

fn unknown_family(config: &Config) -> omega::Error {
    let more = match cfg!(feature = "decoders") {
        true => "",
        false => r#" (or, with the cargo feature `decoders`, "qwen2", "qwen3", "mistral" or "gemma3_text")"#,
    };
    config.refuse("model_type", format!("one of {:?}{more}", AutoLanguageModel::FAMILIES))
}

impl AutoLanguageModel {
    /// The model in a folder, or on the hub as `owner/name`. For its tokenizer too, [`Pretrained::open`] the name and
    /// [`load`](Pretrained::load) this type.
    pub fn open(name: impl AsRef<std::path::Path>, device: Device) -> Result<Self> {
        Pretrained::open(name)?.load(device)
    }
}

#[model]
impl AutoLanguageModel {
    fn forward(&self, tokens: Ids, cx: &Ctx) -> Tensor<(Batch, Seq, Vocab)> {
        self.head().forward(self.features(tokens, cx), cx)
    }
}
