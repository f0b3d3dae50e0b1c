# Gradients, and derivative rules of the user's own. The library sees flat lists of floats.

@untyped is_differentiable(x)::Bool =
    (x isa Traced ? x.node.type : eltype(x)) <: AbstractFloat

"In a broadcast a number stands for many, and each of those has a derivative of its own."
@untyped function derivative_node(x)::Node
    lanes = current().lanes
    x isa Number && return stretched(number_node(x), lanes)
    isempty(lanes) || refuse("a function that is broadcast can take derivatives only by numbers")
    return node_of(x)
end

"A tree, and the positions of the floats among its leaves."
struct Floats
    flat::Flat
    positions::Vector{Int}
end

@untyped function Floats(tree)
    flat = flattened(tree)
    return Floats(flat, findall(is_differentiable, flat.leaves))
end

float_nodes(floats::Floats)::Vector{Node} =
    Node[derivative_node(x) for x in floats.flat.leaves[floats.positions]]

"The floats of `tree`, which is a derivative that goes with `floats`, in the types of those."
@untyped function float_nodes(floats::Floats, tree, what::String)::Vector{Node}
    leaves = leaves_like(tree, floats.flat, what)
    return Node[cast(derivative_node(leaves[i]), model.type)
                for (i, model) in zip(floats.positions, float_nodes(floats))]
end

"The tree around other floats. Its integers stay, or become zeros in a derivative."
function with_floats(floats::Floats, values::Vector{Node}; is_derivative::Bool=false,
    frozen::String="")
    leaves = is_derivative ? Any[is_differentiable(x) ? x : zero(x) for x in floats.flat.leaves] :
             copy(floats.flat.leaves)
    for (i, node) in zip(floats.positions, values)
        leaves[i] = leaves[i] isa Number ? traced_number(node) : traced_array(node)
        leaves[i] isa TracedArray && (leaves[i].cell.frozen = frozen)
    end
    return rebuild(template(floats.flat), leaves)
end

arguments_from(floats::Floats, list::Handle) =
    with_floats(floats, nodes(list);
        frozen="a function that is differentiated may not write to its arguments")

"""
    value_and_gradient(f, arguments...) -> (value, gradients)

`f(arguments...)` and what [`gradient`](@ref) gives, from one pass.
"""
function value_and_gradient(f, arguments...)
    is_tracing() || return run_once(Differentiated(f), arguments...)
    floats = Floats(arguments)
    objective = callback() do given::Vector{Handle}
        value = f(arguments_from(floats, given[1])...)
        value isa Real && is_differentiable(value) ||
            refuse("a gradient is that of one float, but ", f, " returns ", type_name(value))
        each = derivative_node(value)
        return Any[isempty(each.dims) ? each : op("sum", each), each]
    end
    transformed = call("value_and_grad", objective, Keyword(:has_aux, true))
    values, gradients = items(call(transformed, float_nodes(floats)))
    return traced_number(nodes(values)[2]),
        with_floats(floats, nodes(gradients); is_derivative=true)
end

struct Differentiated <: Function
    f::Any
end

(differentiated::Differentiated)(arguments...) = value_and_gradient(differentiated.f, arguments...)
Base.print(io::IO, differentiated::Differentiated) = print(io, differentiated.f)

"""
    gradient(f, arguments...) -> Tuple

The gradient of the float `f(arguments...)` by each argument, with the structure of that argument.
Outside [`jit`](@ref), `f` is traced at each call.
"""
gradient(f, arguments...) = value_and_gradient(f, arguments...)[2]

"The same arrays and numbers, with no derivative."
function stop_gradient(tree)
    is_tracing() || return tree
    flat = flattened(tree)
    return rebuild(template(flat), Any[stopped(x) for x in flat.leaves])
end

@untyped function stopped(x)
    x isa Traced && return traced_number(op("stop_gradient", x.node))
    return x isa TracedArray ? traced_array(op("stop_gradient", node_of(x))) : x
end

struct Ruled <: Function
    f::Any
    rule::Any
    backward::Any  # Nothing for a forward rule.
end

"""
    custom_jvp(f, rule)

`f`, whose result has the tangent `rule(arguments..., tangents...)`. It serves both modes.
"""
custom_jvp(f, rule)::Function = Ruled(f, rule, nothing)

"""
    custom_vjp(f, forward, backward)

`f`, where `forward(arguments...)` gives `(result, residuals)`, and `backward(residuals, cotangent)`
a tuple with the cotangent of each argument.
"""
custom_vjp(f, forward, backward)::Function = Ruled(f, forward, backward)

function (ruled::Ruled)(arguments...)
    is_tracing() || return ruled.f(arguments...)
    inputs, outputs = Floats(arguments), Ref{Floats}()
    any(is_tracer, inputs.flat.leaves) || return ruled.f(arguments...)
    primal = callback() do given::Vector{Handle}
        outputs[] = Floats(ruled.f(arguments_from(inputs, given[1])...))
        return float_nodes(outputs[])
    end
    if ruled.backward === nothing
        transformed = call("custom_jvp", primal, callback() do given::Vector{Handle}
            tangents = with_floats(inputs, nodes(given[2]); is_derivative=true)
            tangent = ruled.rule(arguments_from(inputs, given[1])..., tangents...)
            return float_nodes(outputs[], tangent, "a result and its tangent")
        end)
    else
        # The library calls the two one after the other, so the residuals can stay in Julia.
        residuals = Ref{Any}()
        forward = callback() do given::Vector{Handle}
            _, residuals[] = ruled.rule(arguments_from(inputs, given[1])...)
            return Any[nothing, nothing]
        end
        transformed = call("custom_vjp", primal, forward, callback() do given::Vector{Handle}
            pulled = ruled.backward(residuals[],
                with_floats(outputs[], nodes(given[2]); is_derivative=true))
            return float_nodes(inputs, pulled, "the arguments and the tuple of their cotangents")
        end)
    end
    results = nodes(call(transformed, float_nodes(inputs)))
    return with_floats(outputs[], results)
end
