"""The idea, on two buses and two captions. It needs no model.

Of the red bus, a captioner says "bus" or "red bus" equally often. Of the other it always says
"bus". A speaker who thinks of the listener prefers "red bus", because only that singles it out.
"""

import torch

from rsa_caption.rsa import literal_listener, pragmatic_speaker

captions = ["bus", "red bus"]
s0 = torch.tensor([[0.5, 0.5], [1.0, 0.0]]).log()  # [image, caption]; the red bus is image 0
prior = torch.tensor([0.5, 0.5]).log()  # the listener's belief before it hears anything

l0 = literal_listener(s0, prior)  # which image is meant, for each caption
s1 = pragmatic_speaker(s0[0], l0[0], alpha=1)  # what to say of the red bus

for n, caption in enumerate(captions):
    print(f"{caption:8} S0 {s0[0, n].exp():.2f}   L0 {l0[0, n].exp():.2f}   S1 {s1[n].exp():.2f}")
