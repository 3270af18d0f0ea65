"""Distance-based NPL, sampled class by class."""

import torch


def loss(embeddings: torch.Tensor, shots: int) -> torch.Tensor:
    """Eq. 8 to 10, for embeddings in the order [classes, positives then negatives, 2 * shots]."""
    sets = []
    for positives, negatives in embeddings.view(-1, 2, 2 * shots, embeddings.shape[1]):
        with torch.no_grad():
            positive, negative = divmod(int(torch.cdist(positives, negatives).argmin()), 2 * shots)
            by_positive = (positives - positives[positive]).norm(dim=1).argsort()
            by_negative = (negatives - negatives[negative]).norm(dim=1).argsort()
        positive_queries, positive_support = positives[by_positive].chunk(2)
        negative_support, negative_queries = negatives[by_negative].chunk(2)
        sets.append(torch.stack([positive_queries, negative_queries, positive_support, negative_support]))
    queries, support = torch.stack(sets, dim=1).chunk(2)
    prototypes = support.mean(dim=2).flatten(0, 1)  # The positive ones, then the negative.
    distances = torch.cdist(queries.flatten(0, 2), prototypes).view(2, len(sets), shots, -1).norm(dim=2)
    own_negative = len(sets) + torch.arange(len(sets), device=embeddings.device)
    return sum(torch.nn.functional.cross_entropy(logits, own_negative) for logits in (distances[0], -distances[1]))
