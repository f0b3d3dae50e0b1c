# Runs the common paths while the package is precompiled, so that their code is in its image.

function exercise_fuse()::Nothing
    update = quote
        m .= β .* m .+ (1 - β) .* g
        @. v = β * v + (1 - β) * g^2 + 0.5
        corrected = m ./ (1 - β^t)
        p .-= 2 .* corrected ./ (sqrt.(v ./ (1 - state.β^t)) .+ 1f-8)
        @views p[2:end] .*= ifelse.(g[1:end-1] .> 0, abs2.(@view(g[2:end])), -1)
        p ./= max.(sum(abs, p; dims=1), t)
    end
    expand_block(Hotfuse, LineNumberNode(1), update)
    for T in (Float32, Float64), dims in ((3,), (3, 2), (3, 2, 2)), β in (0.5f0, 0.5)
        p, g, m, v = Any[ones(T, dims) for _ in 1:4]
        exercise_block(p, g, m, v, β, 2)
    end
    for T in (Float32, Float64)
        x, y = ones(T, 4, 4), ones(T, 4)
        for part in (view(y, 1:2), view(y, :), view(x, :, 1), view(x, 1, :), view(x, :, 1:2),
            view(x, 1:2, :), view(x, 1:2, 1:2), view(x, :, :))
            add!(Frame(), part)
        end
    end
    foreach(x -> add!(Frame(), x), (true, Int32(1), [1], [true]))
    return
end

@untyped function exercise_block(p, g, m, v, β, t)::Nothing
    @fuse begin
        m .= β .* m .+ (1 - β) .* g
        @. v = β * v + (1 - β) * g^2 + 0.5 - 1f0 / (1 - β^t)
        corrected = m ./ (1 - β^t)
        p .-= 2 .* corrected ./ (sqrt.(v) .+ 1f-8)
        p .*= ifelse.(g .> 0, abs2.(g), .-max.(exp.(g), 0))
    end
    return
end

function exercise_functions()::Nothing
    activation(x) = max(x, 0) + log1p(exp(-abs(x))) * 0.5f0 - (1 - x)^2 / 2
    function loss(net, x)
        h = activation.(net[1].weight * x .+ net[1].bias)
        h = h .- log.(sum(exp, h .- maximum(h; dims=1); dims=1))
        return sum(abs2, h - x) + sum(h .* x) / size(x, 2)
    end
    optimizer = adam(1e-3)
    train = jit() do state, x
        value, (slopes, _) = value_and_gradient(loss, state.params, x)
        update!(optimizer, state, slopes)
        return value
    end
    state = init(optimizer, [(weight=ones(Float32, 2, 2), bias=ones(Float32, 2))])
    train(state, ones(Float32, 2, 3))
    train(state, ones(Float32, 2, 3))
    profile_range(() -> gradient(x -> sum(x .* x), ones(2)), "range")
    return
end

"These checks skip this package's own methods, so nothing above reaches them."
function exercise_identity()::Nothing
    sample(x) = x === nothing ? 0 : 2x
    method, signature = only(methods(sample)), Tuple{typeof(sample),Traced{Float32}}
    holds_for_any(names_test, Base.uncompressed_ir(method).code)
    check_dispatch(method, signature)
    return check_tests(method, signature, Base.IdSet{Any}([Traced{Float32}]))
end

if Base.generating_output()
    # These runs are no part of the user's program, so no cache, profile or bundle may hear of them.
    for name in collect(keys(ENV))
        startswith(name, "HOTFUSE_") && name != "HOTFUSE_LIBRARY" && delete!(ENV, name)
    end
    open_library()
    set_option(:compile, "off")
    set_option(:cache_size, 0)
    # Otherwise the image would lack those of Base's methods that are found only at run time.
    ccall(:jl_tag_newly_inferred_enable, Cvoid, ())
    exercise_fuse()
    exercise_functions()
    exercise_identity()
    stats()
    ccall(:jl_tag_newly_inferred_disable, Cvoid, ())
    empty!(KNOWN_READS.value)
    @atomic SHARED.plans.list = Plan[]
    precompile(Tuple{typeof(var"@fuse"),LineNumberNode,Module,Any})
    precompile(__init__, ())
end
