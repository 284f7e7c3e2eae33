"""The CNNs over an encoder's vectors, the heads, and the losses of sharing.

The discriminator trains on the current batch together with the latest features of every other task.
Shown one task at a time, it would learn only whose turn it is.

That alone cannot hide a task. A max over a long text is larger than over a short one, and each
maximum tells a little about a text's topic, so a fresh discriminator finds the task again. Hence
the bottleneck:

1. Each text's maxima are standardised among themselves, which takes out its length.
2. A linear layer reduces them to a few features, which are all that the heads see of them.
3. The CNN also lowers the maximum mean discrepancy between the batch's features and the other
   tasks'. That is the gap which the best smooth discriminator would find.

The orthogonality loss is the squared norm of SᵀP for each row, where S and P are the shared and
private features, centred and scaled to unit length.

The head of aligned pairs reads [u, v, |u - v|, u∘v], where u and v hold each text's maxima and a
mean over its tokens. A bilinear one reads [u, uᵀWv, v]. A symmetric one has u + v for u and v.
"""
