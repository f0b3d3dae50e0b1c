# Whole functions, traced once for each kind of arguments.

struct Jitted <: Function
    f::Any
    plans::Plans
    is_kept::Bool  # Whether a plan serves more than one call.
end

"""
    jit(f)

A function that gives what `f` does, from a few fused kernels. It traces `f` once for each
structure, element type and size of its arguments. Numbers among those are run-time values, unless
they are in a `Val`. What `f` writes to an array among them is written in place.
"""
jit(f)::Jitted = Jitted(f, Plans(), true)

Base.show(io::IO, jitted::Jitted) = print(io, "jit(", jitted.f, ")")
Base.deepcopy_internal(jitted::Jitted, seen::IdDict) = jit(Base.deepcopy_internal(jitted.f, seen))
Base.print(io::IO, jitted::Jitted) = show(io, jitted)
Base.show(io::IO, ::MIME"text/plain", jitted::Jitted) = show(io, jitted)

@untyped function traced_call(jitted::Jitted, arguments::Vector{Any})
    keywords = arguments[end]::NamedTuple
    body() = isempty(keywords) ? jitted.f(arguments[1:end-1]...) :
             jitted.f(arguments[1:end-1]...; keywords...)
    return jitted.is_kept ? without_draws(body) : body()
end

@untyped function call_jitted(jitted::Jitted, arguments::Tuple, keywords::NamedTuple)
    is_tracing() && return jitted.f(arguments...; keywords...)
    frame = take_frame(jitted.plans)
    try
        for i in 1:nfields(arguments)
            add_tree!(frame, getfield(arguments, i))
        end
        add_tree!(frame, keywords)
        plan = plan_for(jitted.plans, frame, jitted, false)
        plan.jitted === nothing &&
            refuse("it writes to an argument, and then uses another that shares its memory")
        return run_plan(plan, frame)
    catch error
        error isa Untraceable ? throw(explained(error, jitted.f)) : rethrow()
    finally
        return_frame(jitted.plans, frame)
    end
end

(jitted::Jitted)(arguments...; keywords...) = call_jitted(jitted, arguments, values(keywords))

apply(f, arguments...) = f(arguments...)

const SHARED = jit(apply)

"Calls one of this package's own functions, with a plan that is kept."
@untyped run_jitted(f, arguments...) = call_jitted(SHARED, (f, arguments...), (;))

"Traces `f` afresh, so that it sees all that it captures as that is now."
@untyped run_once(f, arguments...) = call_jitted(Jitted(f, Plans(), false), arguments, (;))
