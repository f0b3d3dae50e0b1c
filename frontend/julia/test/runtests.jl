# Expected values come from Base, running the same code on plain arrays, or from finite differences.
push!(LOAD_PATH, "@stdlib")  # For Statistics, which Pkg could not add offline.
using Hotfuse, LinearAlgebra, Random, Statistics, Test
using Hotfuse: TraceError

Random.seed!(1)

"What `f()` adds to the counter `name`."
function counted(f, name)
    before = Hotfuse.stats()[name]
    f()
    return Hotfuse.stats()[name] - before
end

"The message of the TraceError that `f()` throws."
function refusal(f)
    try
        f()
    catch error
        error isa TraceError && return sprint(showerror, error)
        rethrow()
    end
    return "nothing was thrown"
end

"Equal in type and size, and in value up to rounding."
agree(a::Number, b::Number) =
    typeof(a) == typeof(b) && (isequal(a, b) || isapprox(a, b; rtol=tolerance(a)))
agree(a::AbstractArray, b::AbstractArray) =
    eltype(a) == eltype(b) && size(a) == size(b) && all(i -> agree(a[i], b[i]), eachindex(a, b))
agree(a::Union{Tuple,NamedTuple}, b::Union{Tuple,NamedTuple}) =
    keys(a) == keys(b) && all(i -> agree(a[i], b[i]), 1:length(a))
agree(a, b) = false
tolerance(x) = x isa AbstractFloat ? 8eps(typeof(x)) * (x isa Float16 ? 1 : 8) : 0

const FILES = ["fuse", "scalars", "jit", "derivatives", "libraries", "device"]

@testset "Hotfuse" verbose = true begin
    @testset "$name" verbose = true for name in (isempty(ARGS) ? FILES : ARGS)
        include("$name.jl")
    end
end
