"""CPU versions of `operations`: one pass over memory each, where plain torch takes five to twenty.

They are written on `cauker.vectors`. `functions` and `matrices` hold what they share, and `launch`
gives them threads and caching. Each other module holds an operation's forward and backward kernels,
and their autograd function. The cost is a few seconds of compiling on first use, and no second
derivatives. `python -m scripts.benchmark kernels` measures what each gains.
"""
