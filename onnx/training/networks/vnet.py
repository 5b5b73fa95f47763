"""V-Net (Milletari et al. 2016) from MONAI's blocks, since MONAI's own has only one width."""

from monai.networks.nets import vnet
from torch import Tensor, nn

_ELU = ("elu", {"inplace": True})


class VNet(nn.Module):
    def __init__(self, inputs: int, classes: int, width: int) -> None:
        super().__init__()
        self.first = vnet.InputTransition(3, inputs, width, _ELU)
        self.down = nn.ModuleList(
            vnet.DownTransition(3, width << level, depth, _ELU, 0.5 if level > 1 else None)
            for level, depth in enumerate((1, 2, 3, 2))
        )
        self.up = nn.ModuleList(
            vnet.UpTransition(
                3, deep * width, shallow * width, depth, _ELU, (0.5 if depth > 1 else None, 0.5)
            )
            for deep, shallow, depth in ((16, 16, 2), (16, 8, 2), (8, 4, 1), (4, 2, 1))
        )
        self.last = vnet.OutputTransition(3, 2 * width, classes, _ELU)

    def forward(self, image: Tensor) -> Tensor:
        skips = [self.first(image)]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        features = skips.pop()
        for stage in self.up:
            features = stage(features, skips.pop())
        return self.last(features)
