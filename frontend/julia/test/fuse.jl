"Runs `body` with and without @fuse, each on its own copy of the variables, and compares those."
macro against_base(launches, variables, body)
    names = Expr(:tuple, (assignment.args[1] for assignment in variables.args)...)
    return esc(quote
        local given = let $(variables.args...); $names end
        local expected = let $names = deepcopy(given); $body; $names end
        local found = deepcopy(given)
        let $names = found
            @test counted(() -> @fuse($body), :launches) == $launches
        end
        @test agree(found, expected)
    end)
end

function adam_base!(p, g, m, v, η, β1, β2, t)
    m .= β1 .* m .+ (1 - β1) .* g
    v .= β2 .* v .+ (1 - β2) .* g .^ 2
    p .-= η .* (m ./ (1 - β1^t)) ./ (sqrt.(v ./ (1 - β2^t)) .+ 1f-8)
end

function adam_fused!(p, g, m, v, η, β1, β2, t)
    @fuse begin
        m .= β1 .* m .+ (1 - β1) .* g
        v .= β2 .* v .+ (1 - β2) .* g .^ 2
        corrected = m ./ (1 - β1^t)
        p .-= η .* corrected ./ (sqrt.(v ./ (1 - β2^t)) .+ 1f-8)
    end
end

adam_bytes(p, g, m, v) = @allocated adam_fused!(p, g, m, v, 1f-3, 0.9f0, 0.99f0, 7)

@testset "Adam is one launch, with Base's bits" begin
    for (dims, S) in (((37, 5), Float32), ((37,), Float32), ((37,), Float64))
        ours = (randn(Float32, dims), randn(Float32, dims), zeros(Float32, dims),
            zeros(Float32, dims))
        theirs = deepcopy(ours)
        for t in 1:5
            settings = (S(0.1 / t), S(0.9), S(0.99), t)
            before = Hotfuse.stats()
            @test adam_fused!(ours..., settings...) === ours[1]
            after = Hotfuse.stats()
            adam_base!(theirs..., settings...)
            @test ours == theirs
            @test after.launches == before.launches + 1
            t > 1 && @test after[(:traces, :compiles, :allocations)] ==
                before[(:traces, :compiles, :allocations)]
        end
    end
end

@testset "a later update allocates nothing" begin
    for make in (() -> ones(Float32, 9, 4), () -> view(ones(Float32, 9, 4), 2:5, :))
        arrays = (make(), make(), make(), make())
        adam_bytes(arrays...)
        @test adam_bytes(arrays...) == 0
    end
end

double(x) = 2x
Base.@kwdef mutable struct Moments
    m::Vector{Float64} = ones(3)
    β::Float64 = 0.5
    t::Int = 0
end

@testset "Julia's rules" begin
    @against_base 1 (y = zeros(3, 4), a = randn(3), b = randn(Float32, 1, 4)) y .= a .+ b .* (1:3)
    @against_base 1 (y = zeros(Float32, 3, 2, 2), a = rand(Int8, 3, 2), s = 0.1) @. y =
        a * s + 1 // 2 + π
    @against_base 1 (y = zeros(3, 3), a = randn(3), b = randn(3, 3)) y .= a' .- b' .+ (1, 2, 3)
    @against_base 1 (y = zeros(4), a = randn(4), keep =
        rand(4) .> 0.5) y .= keep .* (0 .< a .< 1 .|| a .< -1)
    @against_base 1 (y = zeros(Int32, 4), a = 9randn(4)) y .= round.(Int, a) .% 3 .+ 1
    @against_base 1 (y = ones(4), a = randn(4), s = 3.0) y .*= (x -> double(x) + s).(a) .^ -2
    @against_base 1 (y = ones(4), z = ones(Int, 2)) begin y .= 0; z .= 3.0 end
    @against_base 1 (y = [7, 80], n = 9) begin k = n; k ÷= 2; y .÷= k; y .⊻= 6 end
    @against_base 0 (y = zeros(0, 3), a = zeros(1, 3)) y .= a .+ 1
    @against_base 1 (y = fill(2.0), a = fill(3)) y .+= a
end

@testset "views" begin
    @against_base 1 (y = zeros(5, 4), a = randn(9)) y[2:4, end] .= a[end:-3:1] .* a[2]
    @against_base 2 (y = zeros(5, 4), a = randn(4, 4)) begin
        @views y[1, :] .+= a[:, 2]
        y[2, :] .-= @view(a[end, :])
    end
    @against_base 1 (y = zeros(3), a = randn(9), picks = [7, 1, 7]) y .= a[picks] .+ 1
    a = collect(1.0:6)
    @test @fuse(begin a .*= 3; reshape(a, 2, 3) ./ size(a, 1) end) == [0.5 1.5 2.5; 1 2 3]
end

@testset "a name that stands for a view is that view" begin
    x = [1.0, 2, 3, 4]
    start = view(x, 1:2)
    @test @fuse(begin start .+= 1; start end) === start
    @fuse begin x .+= 1; @views rest = x[3:4] end
    @test rest === view(x, 3:4)
    x, y = [1.0, 2, 3], zeros(3)
    @fuse begin x .+= 1; @views second = x[2:2]; y .= second end
    @test y == [3, 3, 3]
end

@testset "statements see each other's writes, whatever overlaps" begin
    @against_base 1 (x = randn(5), y = randn(5)) begin x .= x .+ y; y .= x .* y; x .-= 1 end
    @against_base 1 (x = randn(5), y = zeros(5)) begin same = x; x .+= 1; y .= 2 .* same end
    @against_base 1 (x = randn(5, 2), y = zeros(5, 2)) begin x .= exp.(x);
        y .= x ./ sum(x; dims=1) end
    x = collect(1.0:100_000)
    @fuse x[2:end] .= x[1:end-1] .* 10
    @test x == [1; 10:10:999_990]
    m = randn(50, 50)
    expected = m' - m
    @fuse m .= m' .- m
    @test m == expected
    x, y = [1.0, 2, 3, 4], zeros(4)
    @fuse begin
        old = x .* 1
        x[1:2] .= 0
        x[2:3] .+= 10
        y .= x .+ old
    end
    @test (x, y) == ([0, 10, 13, 4], [1, 12, 16, 8])
end

@testset "one block serves arrays that overlap and arrays that do not" begin
    shift!(a, b, c) = @fuse begin a .+= 1; c .= b end
    for (range, expected) in ((3:4, [3, 4]), (1:2, [2, 3]), (2:3, [3, 3]), (3:4, [3, 4]))
        x, c = [1, 2, 3, 4], [0, 0]
        shift!(view(x, 1:2), view(x, range), c)
        @test c == expected
    end
end

@testset "names and values" begin
    a, state = [1.0, 2, 3], Moments()
    @test @fuse(a .* 2 .+ 1) == [3, 5, 7]
    @test @fuse(sum(a .^ 2)) === 14.0
    @fuse begin
        state.m .*= state.β
        state.t += 1
        temporary = a .+ state.t
        kept = temporary .* (1 - state.β^state.t)
    end
    @test (state.m, state.t, kept) == ([0.5, 0.5, 0.5], 1, [1, 1.5, 2])
    @test_throws "temporary was a temporary of @fuse" temporary .+ 1
end

gain = 2.0
const OFFSET = Ref(1.0)
inner(x) = x * gain
outer(x) = inner(x)
offset(x) = x + OFFSET[]
scaled(a) = @fuse outer.(a)
shifted(a) = @fuse offset.(a)

@test (scaled([1.0]), shifted([1.0])) == ([2], [2])
gain, OFFSET[] = 3.0, 5.0
@test (scaled([1.0]), shifted([1.0])) == ([3], [6])
unrelated(x) = x
@test counted(() -> scaled([1.0]), :traces) == 0
inner(x) = -x
@test scaled([1.0]) == [-1]

@testset "tasks share a block" begin
    step!(x) = @fuse x .= (y -> (yield(); y + 1)).(x)
    arrays = [zeros(n) for n in 1:6]
    @sync for x in arrays
        Threads.@spawn foreach(_ -> step!(x), 1:50)
    end
    @test all(x -> all(==(50), x), arrays)
end

branching(x) = x > 0 ? x : zero(x)
only_floats(x::Float64) = x
two_methods(x::Float64) = x
two_methods(x) = -x

through(x) = two_methods(x)
by_type(x) = 2x isa Float64 ? x : -x
by_identity(x) = ifelse(x === 1.0, x, -x)
by_container(x) = x isa Vector ? sum(x) : -sum(x)
by_typeof(x) = typeof(2x) == Float64 ? x : -x
by_parameter(x::T) where {T} = T <: AbstractFloat ? x : -x
by_eltype(x::T) where {T} = eltype(x) <: AbstractFloat && T <: Real ? x * T(sizeof(x)) : -x
optional(x, scale=nothing, n=2) = x isa Real && scale === nothing && n isa Int ? n * x : x
by_kind(x::Integer) = x
by_kind(x) = -x

@testset "code may not tell traced values from plain ones" begin
    x, y = [1.0, -2], zeros(2)
    @test contains(refusal(() -> @fuse y .= through.(x)), "two_methods(x::Float64)")
    @test contains(refusal(() -> @fuse y .= by_type.(x)), "2x isa Float64")
    @test contains(refusal(() -> @fuse y .= by_identity.(x)), "x === 1.0")
    @test contains(refusal(() -> @fuse y .= x .=== 1.0), "identity")
    @test contains(refusal(() -> jit(by_container)(x)), "x isa Vector")
    @test contains(refusal(() -> gradient(by_type, 1.0)), "2x isa Float64")
    @test contains(refusal(() -> @fuse by_kind.([1, 2])), "by_kind(x::Integer)")
    @test contains(refusal(() -> @fuse y .= by_typeof.(x)), "typeof(2x)")
    @test contains(refusal(() -> @fuse y .= by_parameter.(x)), "T <: AbstractFloat")
    @test y == [0, 0]
    @test @fuse(by_eltype.(x)) == by_eltype.(x)
    @test @fuse(by_kind.(x)) == by_kind.(x)
    @test @fuse(optional.(x)) == optional.(x)
    @test @fuse(isa.(x, AbstractFloat) .* x) == x
end

module Settings
factor = 2.0
end
weights = [1.0, 2]
const HISTORY = (values=[3.0, 4],)
total() = sum(weights)
both_totals() = total() + sum(HISTORY.values)
configured(x) = x * Settings.factor
normalized!(x, y) = @fuse begin x .+= 1; y .= x ./ both_totals() end
reconfigured(x) = @fuse configured.(x)

@testset "a call may not read, as a global, what the block writes" begin
    y = zeros(2)
    @test normalized!([0.0, 1], y) == [0.1, 0.2]
    @test contains(refusal(() -> normalized!(weights, y)), "`both_totals()`")
    @test contains(refusal(() -> normalized!(HISTORY.values, y)), "`both_totals()`")
    global weights = [6.0, 7]
    @test contains(refusal(() -> normalized!(weights, y)), "`both_totals()`")
    @test normalized!([0.0, 1], y) == [0.05, 0.1]
    @test reconfigured([1.0]) == [2]
    Settings.factor = 3.0
    @test reconfigured([1.0]) == [3]
end

@testset "what cannot be traced is named, and nothing is written" begin
    x, y, n, bits, complex = [1.0, -2], [0.0, 0], [1, 2], falses(2), [1im, 2.0]
    line = @__LINE__() + 1
    message = refusal(() -> @fuse begin y .= 1; y .+= 2 .* branching.(x) end)
    @test contains(message, "`branching.(x)` at $(@__FILE__):$line") && contains(message, "ifelse")
    @test contains(refusal(() -> @fuse y .= only_floats.(x)), "`only_floats.(x)`")
    @test contains(refusal(() -> @fuse y .= two_methods.(x)), "two_methods(x::Float64)")
    @test contains(refusal(() -> @fuse y .= x .+ rand.()), "random")
    @test contains(refusal(() -> @fuse y .= (v -> sum(v .* n)).(x)), "together with arrays")
    @test contains(refusal(() -> @fuse y .= string.(x)), "`string.(x)`")
    @test contains(refusal(() -> @fuse y .= abs.(complex)), "`complex` at")
    @test contains(refusal(() -> @fuse n .= x), "`n .= x`")
    @test contains(refusal(() -> @fuse bits .= x .> 0), "can be written")
    @test contains(refusal(() -> @fuse y[n] .= x), "`y[n] .= x`")
    @test contains(refusal(() -> @fuse begin y .= x; x .= sort(y) end), "`sort(y)`")
    alias, picked = y, view(y, n)
    @test contains(refusal(() -> @fuse begin y .= x; x ./= sum(alias) end), "`sum(alias)`")
    holder, first_of = (; y), () -> y[1]
    @test contains(refusal(() -> @fuse begin y .= x; x .= sum(sum, holder) end), "holder")
    @test contains(refusal(() -> @fuse begin y .= x; x .= first_of() end), "`first_of()`")
    @test contains(refusal(() -> @fuse begin y .= x; x .= picked end), "not strided")
    @test_throws r"DimensionMismatch.*\(2,\) and \(3,\).*x \.\+ \[1, 2, 3\]" @fuse y .= x .+ [1, 2,
        3]
    @test (x, y, n) == ([1, -2], [0, 0], [1, 2])
    for (block, named) in
        (:(for i in 1:2; y .= x end) => "for i = 1:2", :(y .= x; x[1] = 2) => "x[1] = 2",
        :(y .= x; s = pop!(x)) => "pop!(x)", :(y = x) => "y = x", :(y .= round.(x; digits=1)) =>
            "digits")
        @test contains(refusal(() -> macroexpand(Main, :(@fuse $block))), named)
    end
end
