# Linear algebra on traced arrays. The library sees each matrix transposed, so the operands of a
# product change places.

@untyped function product(a, b)
    left, right = node_of(a), node_of(b)
    a isa AbstractVector && (left = padded(left, 2))
    left.dims[2] == right.dims[1] ||
        throw(DimensionMismatch("cannot multiply the sizes $(size(a)) and $(size(b))"))
    result = binary("matmul", right, left, counting(common(left, right)))
    is_row(a) && b isa AbstractVector && return traced_number(reshaped(result, Int[]))
    return like_row(traced_array(result), a)
end

@untyped function solved(a, b)
    matrix, right = node_of(a), node_of(b)
    matrix.dims[1] == matrix.dims[2] || refuse("\\ takes a square matrix, not the size ", size(a))
    matrix.dims[1] == right.dims[1] ||
        throw(DimensionMismatch("cannot solve with the sizes $(size(a)) and $(size(b))"))
    T = floating(common(matrix, right))
    return traced_array(transposed(binary("solve", transposed(matrix), transposed(right), T)))
end

@untyped function inner_product(a, b)
    length(a) == length(b) ||
        throw(DimensionMismatch("the lengths $(length(a)) and $(length(b)) differ"))
    both = multiply(reshaped(node_of(a), Int[length(a)]), reshaped(node_of(b), Int[length(b)]))
    return reduce_traced(identity, +, traced_array(both), :, nothing)
end

# Each pair with a traced array in it, as narrowly as LinearAlgebra's own methods require.
let matrices = (TracedMatrix, AbstractMatrix), vectors = (TracedVector, AbstractVector)
    rows = (LinearAlgebra.AdjointAbsVec{<:Number}, LinearAlgebra.TransposeAbsVec{<:Real})
    pairs(lefts, rights) =
        [(A, B) for A in lefts, B in rights if A <: TracedArray || B <: TracedArray]
    for (A, B) in vcat(pairs((matrices..., rows...), (matrices..., vectors...)),
        pairs(vectors, (matrices..., LinearAlgebra.AdjOrTransAbsVec)))
        @eval Base.:*(a::$A, b::$B) = product(a, b)
    end
    for (A, B) in pairs(matrices, (matrices..., vectors...))
        @eval Base.:\(a::$A, b::$B) = solved(a, b)
    end
    for (A, B) in pairs((TracedArray, AbstractArray), (TracedArray, AbstractArray))
        @eval LinearAlgebra.dot(a::$A, b::$B) = inner_product(a, b)
    end
end

function LinearAlgebra.mul!(c::TracedArray, a::AbstractVecOrMat, b::AbstractVecOrMat)
    result = product(a, b)
    same_size(c, result)
    return write_traced(c, result)
end

function LinearAlgebra.norm(x::TracedArray, p::Real=2)
    isempty(x) && return zero(float(eltype(x)))
    p == 1 && return sum(abs, float(x))
    p == Inf && return maximum(abs, float(x))
    p == 2 || refuse("norm takes p = 1, 2 or Inf")
    T = floating(eltype(x))
    # The squares of narrower floats neither overflow nor underflow in Float64.
    T === Float64 || return T(sqrt(sum(abs2, Float64.(x))))
    largest = stop_gradient(maximum(abs, float(x)))
    scale = ifelse(isfinite(largest) & (largest > 0), largest, 1.0)
    return scale * sqrt(sum(abs2, x / scale))
end
