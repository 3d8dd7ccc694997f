"""The built-in models that neither transformers nor torchvision has, written with torch.nn."""

import torch
from torch import nn


class WordModel(nn.Module):
    def __init__(self, vocabulary: int, width: int, layers: int, cell: type[nn.RNNBase]) -> None:
        super().__init__()
        self.encoder = nn.Embedding(vocabulary, width)
        self.rnn = cell(width, width, layers, batch_first=True)
        self.decoder = nn.Linear(width, vocabulary)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.decoder(self.rnn(self.encoder(ids))[0])


class TwoConvolutions(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, channels, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()


class UNet(nn.Module):
    def __init__(self, classes: int, width: int, layers: int) -> None:
        super().__init__()
        widths = [width << depth for depth in range(layers + 1)]
        self.down = nn.ModuleList(TwoConvolutions(a, b) for a, b in zip([3, *widths], widths))
        self.upsample = nn.ModuleList(nn.ConvTranspose2d(2 * each, each, 2, stride=2) for each in widths[:-1])
        self.up = nn.ModuleList(TwoConvolutions(2 * each, each) for each in widths[:-1])
        self.head = nn.Conv2d(width, classes, 1)

    def level(self, x: torch.Tensor, depth: int) -> torch.Tensor:
        x = self.down[depth](x)
        if depth == len(self.up):
            return x
        below = self.upsample[depth](self.level(nn.functional.max_pool2d(x, 2), depth + 1))
        return self.up[depth](torch.cat([x, below], dim=1))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.head(self.level(pixels, 0)).permute(0, 2, 3, 1)
