//! Ready-made models. They use only the public API, so each can be copied and changed.

mod auto_language_model;
mod bert;
mod chat;
mod conv_block;
#[cfg(feature = "decoders")]
mod decoders;
pub mod detection;
mod encoder_decoder;
#[cfg(feature = "encoders")]
mod encoders;
mod generation;
pub mod generative;
mod gpt2;
mod instructions;
#[cfg(any(feature = "classifiers", feature = "encoders"))]
mod labels;
mod llama;
mod lora;
mod lstm_lm;
mod moe_gpt;
mod pretrained;
mod rotary_config;
pub mod segmentation;
mod sentences;
pub mod sizes;
mod transformers;
mod vision;
mod word2vec;

pub use auto_language_model::AutoLanguageModel;
pub use bert::{AnyBert, Bert, BertBase, BertLarge, BertLayer, BertWith, MiniLm};
pub use chat::{Chat, ChatTemplate, Message, Role};
pub use conv_block::{ConvBlock, ConvBlocks};
#[cfg(feature = "decoders")]
pub use decoders::*;
pub use encoder_decoder::{EncoderDecoderOf, EncoderDecoderWith};
#[cfg(feature = "encoders")]
pub use encoders::*;
pub use generation::{Beam, Completion, Completions, Finish, Generated, Generation, LanguageModel, LogProbs};
pub use gpt2::{
    AnyGpt2, DistilGpt2, Gpt2, Gpt2Body, Gpt2BodyWith, Gpt2Large, Gpt2Medium, Gpt2Of, Gpt2Small, Gpt2With,
    Gpt2Xl,
};
pub use instructions::{Instructions, Replies};
pub use llama::{
    AnyLlama, Llama, LlamaBody, LlamaBodyWith, LlamaOf, LlamaWith, SmolLm2Large, SmolLm2Medium, SmolLm2Small,
};
pub use lora::Lora;
pub use lstm_lm::{LstmLmBody, LstmLmOf};
pub use moe_gpt::{MoeGptBodyWith, MoeGptOf, MoeGptWith};
pub use pretrained::{Architecture, Config, Hub, Names, Pretrained, Unused};
pub use sentences::{Pooling, SentencePipeline};
pub use vision::*;
pub use word2vec::{Candidates, Word2Vec, Word2VecOf, WordBatch, WordContexts};
