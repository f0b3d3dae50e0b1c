# An extension, since Pkg cannot add Statistics as a dependency without downloading a registry.
module HotfuseStatistics

using Hotfuse: Keyword, TracedArray, as_float, mapped, node_of, reduced
using Statistics: Statistics

@nospecialize

Statistics.mean(x::TracedArray; dims=:) = reduced("mean", as_float(node_of(x)), dims)
Statistics.mean(f, x::TracedArray; dims=:) = reduced("mean", as_float(mapped(f, x)), dims)

for f in (:var, :std)
    @eval Statistics.$f(x::TracedArray; corrected::Bool=true, dims=:) =
        reduced($(string(f)), as_float(node_of(x)), dims, Keyword(:correction, Int(corrected)))
end

end
