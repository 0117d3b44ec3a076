"""The ready-made sequence models that no library has a twin of, from PyTorch's layers."""

from collections import OrderedDict

from torch import Tensor, nn

from ..inputs import indices
from ..models import layer
from ..store import Store
from .spatial import sinusoidal
from .transformer import KEYS, Mixture, attend, later


class MoeBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.attention = nn.LayerNorm(4), nn.MultiheadAttention(4, 2, batch_first=True)
        self.norm2, self.mixture = nn.LayerNorm(4), Mixture(3, 2)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        x = x + attend(self.attention, normed, normed, attn_mask=later(x))
        mixed: Tensor = self.mixture(self.norm2(x))[:-1]
        return x + mixed.view_as(x)


class Positions(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight[: x.shape[1]]


class Outputs(nn.LSTM):
    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = self.forward(x)[0]
        return y


def named(**parts: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(parts))


class EncoderDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.source_tokens, self.target_tokens = nn.Embedding(7, 4), nn.Embedding(5, 4)
        self.encoder = nn.ModuleList(
            nn.TransformerEncoderLayer(4, 2, 3, 0, batch_first=True, norm_first=True) for _ in range(2)
        )
        self.decoder = nn.ModuleList(
            nn.TransformerDecoderLayer(4, 2, 3, 0, batch_first=True, norm_first=True) for _ in range(2)
        )
        self.encoder_norm, self.decoder_norm, self.head = nn.LayerNorm(4), nn.LayerNorm(4), nn.Linear(4, 5)

    def forward(self, source: Tensor, real: Tensor, target: Tensor) -> Tensor:
        memory = self.source_tokens(source) + sinusoidal(0, source.shape[1], 4)
        for block in self.encoder:
            memory = block(memory, src_key_padding_mask=~real)
        memory, x = self.encoder_norm(memory), self.target_tokens(target) + sinusoidal(0, target.shape[1], 4)
        for block in self.decoder:
            x = block(x, memory, later(x), memory_key_padding_mask=~real)
        logits: Tensor = self.head(self.decoder_norm(x))
        return logits


def fill(store: Store) -> None:
    blocks = nn.Sequential(MoeBlock(), MoeBlock())
    body = named(tokens=nn.Embedding(7, 4), positions=Positions(6, 4), blocks=blocks, norm=nn.LayerNorm(4))
    layer(store, "moe gpt", named(body=body, head=nn.Linear(4, 7, bias=False)), indices(7, 2, 5))

    body = named(tokens=nn.Embedding(7, 3), lstm=Outputs(3, 4, 2, batch_first=True))
    layer(store, "lstm", named(body=body, head=nn.Linear(4, 7)), indices(7, 2, 5))

    layer(store, "encoder-decoder", EncoderDecoder(), indices(7, 2, 4), KEYS, indices(5, 2, 3))
