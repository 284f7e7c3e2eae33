"""Training on several devices and machines.

Losses are scaled by the global batch, gradients are clipped after their sum, and each replica draws
its own dropout masks. Packing and finding the distinct tokens stay on the host.

The orthogonality loss and the discrepancy are no sums over rows, and the discriminator remembers
whole batches. So the replicas exchange their features, and each takes these losses over the global
batch, with a gradient for its own rows only. Those gradients add up to that of one device.

With the default shapes, a step on 256 texts with 5,000 distinct words adds up 4.3 MB across
replicas: 1.1 of dense gradients, 2.6 of the batch's embedding rows and 0.6 of features. Each
fine-tuned layer of e5-small-v2 adds 1.8 million values. A ring of n replicas has each send 2(n -
1)/n of that. So a step of 80 ms should become 3.2 times faster on four machines at 10 Gbit/s, and
1.1 times at 1 Gbit/s.
"""
