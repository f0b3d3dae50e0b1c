# The library's optimizers, on any tree of arrays.

"As an argument of a jitted function, its floats are run-time values."
struct Optimizer{R,S}
    name::Symbol
    rate::R
    settings::S
end

for (name, settings) in (:sgd => (:momentum, :nesterov), :rmsprop => (:decay, :eps),
    :adagrad => (:eps,), :adam => (:b1, :b2, :eps), :adamw => (:b1, :b2, :eps, :weight_decay),
    :lion => (:b1, :b2, :weight_decay))
    keywords = [Expr(:kw, setting, nothing) for setting in settings]
    values = [Expr(:(=), key, key === :nesterov ? :(Val($key)) : key) for key in settings]
    documentation = """
        $name(rate; $(join(settings, ", ")))

    An optimizer for [`init`](@ref) and [`update`](@ref). `rate` is a number, or a function of the
    number of steps so far.
    """
    @eval @doc $documentation $name(rate; $(keywords...)) =
        Optimizer($(QuoteNode(name)), rate, ($(values...),))
end

@untyped function method_of(optimizer::Optimizer, name::String)::Handle
    rate = optimizer.rate
    arguments = Any[rate isa Real ? setting_node(rate) :
                    callback(given -> setting_node(rate(traced_number(Node(given[1])))))]
    for (key, x) in pairs(optimizer.settings)
        value = x isa Val ? typeof(x).parameters[1] : x === nothing ? x : setting_node(x)
        value === nothing || push!(arguments, Keyword(key, value))
    end
    return field!(current().scope, call("optim.$(optimizer.name)", arguments...), name)
end

@untyped setting_node(x)::Node = cast(single_node(x), Float64)

function state_from(record::Handle, params::Floats)
    part(key::String) = field!(current().scope, record, key)
    moments = Any[with_floats(params, nodes(moment)) for moment in items(part("moments"))]
    return (params=with_floats(params, nodes(part("params"))), moments=(moments...,),
        step=traced_array(Node(part("step"))))
end

"""
    init(optimizer, params) -> (; params, moments, step)

The first state, with a copy of `params`, which is any tree of arrays.
"""
function init(optimizer::Optimizer, params)
    is_tracing() || return run_jitted(init, optimizer, params)
    floats = Floats(params)
    return state_from(call(method_of(optimizer, "init"), float_nodes(floats)), floats)
end

"""
    update(optimizer, state, gradients) -> state

The next state, in new arrays. `gradients` has the structure of `state.params`.
"""
function update(optimizer::Optimizer, state::NamedTuple, gradients)
    is_tracing() || return run_jitted(update, optimizer, state, gradients)
    params = Floats(state.params)
    moments = Any[float_nodes(Floats(moment)) for moment in state.moments]
    record = Record(["params", "moments", "step"],
        Any[float_nodes(params), moments, node_of(state.step)])
    slopes = float_nodes(params, gradients, "the parameters and their gradients")
    return state_from(call(method_of(optimizer, "update"), record, slopes), params)
end

"""
    update!(optimizer, state, gradients) -> state

As [`update`](@ref), but in the arrays of `state`.
"""
function update!(optimizer::Optimizer, state::NamedTuple, gradients)
    is_tracing() || (run_jitted(update_in_place, optimizer, state, gradients); return state)
    update_in_place(optimizer, state, gradients)
    return state
end

function update_in_place(optimizer::Optimizer, state::NamedTuple, gradients)::Nothing
    next = flattened(update(optimizer, state, gradients)).leaves
    for (old, new) in zip(flattened(state).leaves, next)
        old === new && continue
        old isa Number && refuse("update! cannot change a parameter that is a number; use update")
        write_traced(old, new)
    end
    return
end
