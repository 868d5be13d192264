"""CPU versions of `operations`: one pass over memory each, where plain torch takes five to twenty.

`vectors` gives numba explicit SIMD, `matrices` small products and transposes, and `launch` threads
and caching. Each other module holds an operation's forward and backward kernels, and their autograd
function. The cost is a few seconds of compiling on first use, and no second derivatives.
"""
