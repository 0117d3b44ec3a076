//! The turns of a conversation.

use serde::Deserialize;

/// Who speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Whoever sets the model its task.
    System,
    /// Whoever asks.
    User,
    /// The model.
    Assistant,
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
        }
    }
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said.
    pub content: String,
    #[serde(skip)]
    is_context_only: bool,
}

impl Message {
    /// A turn of `role`.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), is_context_only: false }
    }

    /// Makes a reply one that a model reads but does not learn, as `"weight": 0` does in a file.
    #[must_use]
    pub fn context_only(self) -> Self {
        Self { is_context_only: self.role == Role::Assistant, ..self }
    }

    /// Whether this is a reply to learn.
    pub fn is_target(&self) -> bool {
        self.role == Role::Assistant && !self.is_context_only
    }
}
