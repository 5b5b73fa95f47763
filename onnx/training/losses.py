"""What segmentation networks are trained to lower."""

import torch
from torch import Tensor

#: Background voxels that lead by this much in their logit teach nothing, and are most of the work.
_CERTAIN = 6.0
_ENTROPY_WEIGHT = 12.0
_SMOOTHING_VOXELS = 20.0


def dice_and_entropy(
    logits: Tensor, labels: Tensor, emphasis: Tensor, shares: Tensor, focus: float
) -> Tensor:
    """Each patch's Dice loss, in which the classes have `shares`, plus cross-entropy.

    `emphasis` weights each voxel's cross-entropy, and a `focus` above zero makes that a focal loss.
    """
    batch, classes = logits.shape[:2]
    rows, labels = logits.movedim(1, -1).reshape(-1, classes), labels.flatten()
    with torch.no_grad():
        rival = rows[:, 1]
        for column in range(2, classes):
            rival = torch.maximum(rival, rows[:, column])
        unsettled = ((labels > 0) | (rows[:, 0] - rival < _CERTAIN)).nonzero().flatten()
    log_shares = rows[unsettled].float().T.contiguous().log_softmax(dim=0)
    wanted = labels[unsettled].long()
    log_hit = log_shares.gather(0, wanted[None])[0]
    patch = unsettled // (len(rows) // batch)
    cells, zeros = patch * classes + wanted, torch.zeros(batch * classes, device=logits.device)
    overlap = zeros.index_add(0, cells, log_hit.exp()).view(batch, classes)
    in_patch = (patch[:, None] == torch.arange(batch, device=logits.device)).float()
    sizes = (log_shares.exp() @ in_patch).T + cells.bincount(minlength=batch * classes).view(batch, classes)
    dice = (2 * overlap + _SMOOTHING_VOXELS) / (sizes + _SMOOTHING_VOXELS)
    weights = emphasis.flatten()[unsettled] * (1 - log_hit.detach().exp()) ** focus
    return (1 - dice[:, 1:].mean(dim=0)) @ shares - _ENTROPY_WEIGHT * (weights * log_hit).sum() / len(rows)
