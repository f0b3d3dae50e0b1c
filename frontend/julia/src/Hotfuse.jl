"""
Fused array kernels with no wait for a compiler: [`@fuse`](@ref) for dotted statements, and
[`jit`](@ref) and [`gradient`](@ref) for functions.

Julia's own compiler is the cost that this package avoids. So, but for the few functions that take
a call's arguments, its code is compiled once for any types, and lies ready in the package's image.
"""
module Hotfuse

using Base.Broadcast: Broadcast, Broadcasted
using LinearAlgebra: LinearAlgebra, AdjOrTrans, Adjoint, Transpose

export @fuse, DeviceArray, gradient, jit, value_and_gradient
public Error, TraceError, Traced, TracedArray
public custom_jvp, custom_vjp, stop_gradient
public adagrad, adam, adamw, lion, rmsprop, sgd, init, update, update!
public rk4, rodas4, tsit5
public device, devices, synchronize
public get_option, load_bundle, profile_range, set_option, stats, wait_for_compiles

Base.Experimental.@optlevel 1
Base.Experimental.@max_methods 1
@nospecialize

"Infers and compiles a method once, whatever its callers know about its arguments."
macro untyped(definition::Expr)
    return esc(:(@noinline Base.@constprop :none Base.@nospecializeinfer $definition))
end

include("library.jl")
include("process.jl")
include("errors.jl")
include("trace.jl")
include("rules.jl")
include("numbers.jl")
include("arrays.jl")
include("indexing.jl")
include("broadcast.jl")
include("reductions.jl")
include("products.jl")
include("device.jl")
include("trees.jl")
include("frame.jl")
include("definitions.jl")
include("identity.jl")
include("plans.jl")
include("jit.jl")
include("block.jl")
include("syntax.jl")
include("fuse.jl")
include("derivatives.jl")
include("reports.jl")
include("optimizers.jl")
include("ode.jl")

__init__()::Nothing = open_library()

include("precompile.jl")

end
