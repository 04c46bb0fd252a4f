import threading

import torch

from rsa_caption.features.precision import convolution_precision


def test_tf32_comes_back_after_two_threads_that_overlap():
    second_is_in, first_is_out = threading.Event(), threading.Event()

    def second():
        with convolution_precision(exact=True):
            second_is_in.set()
            first_is_out.wait()

    thread = threading.Thread(target=second)
    with convolution_precision(exact=True):
        thread.start()
        second_is_in.wait(timeout=0.2)
    first_is_out.set()
    thread.join()
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
