# The library's solvers for y′ = field(t, y).

@untyped function solve_traced(name::String, field, y0, saveat, options::NamedTuple)
    isempty(current().lanes) || refuse("a function that is broadcast cannot solve an ODE")
    start = as_float(node_of(y0))
    slope = callback() do given::Vector{Handle}
        y = y0 isa Number ? traced_number(Node(given[2])) : traced_array(Node(given[2]))
        node = node_of(field(traced_number(Node(given[1])), y))
        node.dims == start.dims || throw(DimensionMismatch(
            "the state has the size $(Tuple(start.dims)), but its slope $(Tuple(node.dims))"))
        return cast(node, start.type)
    end
    keywords = []
    for (key, x) in pairs(options)
        x === nothing && continue
        is_count = key in (:steps, :max_steps)
        push!(keywords, Keyword(key, is_count ? step_count(x) : cast(node_of(x), start.type)))
    end
    solution = call(name, slope, start, cast(node_of(saveat), start.type), keywords...)
    part(key::String) = Node(field!(current().scope, solution, key))
    return (ys=traced_array(part("ys")), status=traced_number(part("status")),
        steps=traced_number(part("steps")))
end

@untyped step_count(x)::Int =
    x isa Integer ? x : refuse("a number of steps must be a plain integer; pass it in a Val")

@untyped function solve(name::String, field, y0, saveat, options::NamedTuple)
    is_tracing() && return solve_traced(name, field, y0, saveat, options)
    solution = run_once((y, times) -> solve_traced(name, field, y, times, options), y0, saveat)
    with_scope(scope -> apply!(scope, "ode.check", Int(solution.status)))
    return solution
end

"""
    rk4(field, y0, saveat; steps = 1) -> (; ys, status, steps)

Solves `y′ = field(t, y)` in `steps` equal steps from each time to the next. The last dimension of
`ys` is the time. A failure throws, except inside [`jit`](@ref) or [`gradient`](@ref), where it
makes `status` other than 0.
"""
rk4(field, y0, saveat; steps=1) = solve("ode.rk4", field, y0, saveat, (; steps))

for (name, purpose) in (:tsit5 => "most problems", :rodas4 => "small stiff problems")
    documentation = """
        $name(field, y0, saveat; rtol, atol, max_steps, first_step, largest_step)

    As [`rk4`](@ref), with adaptive steps. It is for $purpose.
    """
    @eval @doc $documentation function $name(field, y0, saveat; rtol=nothing, atol=nothing,
        max_steps=nothing, first_step=nothing, largest_step=nothing)
        return solve($("ode.$name"), field, y0, saveat,
            (; rtol, atol, max_steps, first_step, largest_step))
    end
end
