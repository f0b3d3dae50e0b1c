# A block of `@fuse` when it runs. The macro leaves its statements here as data, which is read only
# to trace them, so the user's code holds just a call for each operand and one to launch.

@enum Form OPERAND TEMPORARY LITERAL DOTTED CALL ELEMENT WRITE BIND WATCH

"""
| Form | `value` | `parts` |
|:--|:--|:--|
| OPERAND, TEMPORARY | its number | |
| LITERAL | itself | |
| DOTTED, CALL | the names of the last arguments | the function and its arguments |
| ELEMENT | | the result of indexing, as a view |
| WRITE | | the destination and the source |
| BIND | the number of a temporary | its value |
| WATCH | | an operand that Julia has read before the launch |
"""
struct Term
    form::Form
    value::Any
    parts::Vector{Term}
    source::Any
    location::LineNumberNode
end

"Some statements of a block, which are one launch."
mutable struct Stage
    const statements::Vector{Term}
    const temporaries::Int
    const operands::Vector{Any}  # Their source. Any last argument past them has the temporaries.
    const results::Vector{Int}  # The temporaries that it gives.
    const plans::Plans
end

struct Block
    whole::Stage
    steps::Vector{Stage}  # A statement each, for operands that overlap in part.
    may_give_operand::Bool  # Whether a name could stand for an operand itself, as after `y = x`.
end

function Block(statements::Vector{Term}, temporaries::Int, operands::Vector{Any},
    results::Vector{Int})
    all = collect(1:temporaries)
    steps = Stage[Stage([statement], temporaries, operands, all, Plans())
                  for statement in statements if statement.form != WATCH]
    may_give_operand = any(x -> x.form == BIND && x.parts[1].form != DOTTED, statements)
    return Block(Stage(statements, temporaries, operands, results, Plans()), steps,
        may_give_operand)
end

Base.show(io::IO, ::Union{Block,Stage}) = print(io, "@fuse")

"What a temporary holds after its block."
struct Unstored
    name::Symbol
end

Base.show(io::IO, x::Unstored) =
    print(io, "(", x.name, " was a temporary of @fuse, and was not stored)")
Broadcast.broadcastable(x::Unstored) = throw(ArgumentError(
    "$(x.name) was a temporary of @fuse, and was not stored; write it to an array with .="))

function evaluate(term::Term, operands::Vector{Any}, temporaries::Vector{Any})
    term.form == OPERAND && return operands[term.value::Int]
    term.form == TEMPORARY && return temporaries[term.value::Int]
    term.form == LITERAL && return term.value
    parts = Any[evaluate(part, operands, temporaries) for part in term.parts]
    set_location(term.location)
    try
        return perform(term, parts, temporaries)
    catch error
        error isa DimensionMismatch && throw(DimensionMismatch("$(error.msg), in `$(term.source)`"))
        cause = cause_of(error)
        cause === nothing ? rethrow() : throw(TraceError(string(term.source), term.location, cause))
    end
end

has_changed(x)::Bool = x isa TracedArray && (x.cell.is_written || x.cell.is_stale)

function perform(term::Term, parts::Vector{Any}, temporaries::Vector{Any})
    x = parts[1]
    term.form == DOTTED && return broadcast_traced(x, parts[2:end])
    term.form == WRITE && return write_traced(x, parts[2])
    term.form == BIND && return temporaries[term.value::Int] = x
    term.form == ELEMENT && return x isa TracedArray{<:Any,0} ? traced_number(node_of(x)) : x
    if term.form == WATCH
        holds_for_any(has_changed, flattened(x).leaves) &&
            refuse("Julia computes it before the launch, from an array that the block writes ",
                "earlier by another name; use the same name, or compute it outside the block")
        return
    end
    names = term.value::Vector{Symbol}
    positional = length(parts) - length(names)
    isempty(names) && return without_draws(() -> x(parts[2:end]...))
    keywords = NamedTuple{(names...,)}((parts[positional+1:end]...,))
    return without_draws(() -> x(parts[2:positional]...; keywords...))
end

function traced_call(stage::Stage, arguments::Vector{Any})
    is_resumed = length(arguments) > length(stage.operands)
    temporaries = is_resumed ? Any[arguments[end]...] : Vector{Any}(nothing, stage.temporaries)
    for statement in stage.statements
        evaluate(statement, arguments, temporaries)
    end
    results = temporaries[stage.results]
    if is_resumed && any(x -> x isa TracedArray && x.cell.parent !== nothing, results)
        statement = stage.statements[1]
        throw(TraceError(string(statement.source), statement.location,
            "a temporary cannot be a view in a block whose arrays overlap in part"))
    end
    return isempty(results) ? nothing : (results...,)
end

@noinline function open_frame(block::Block)::Frame
    frame = take_frame(block.whole.plans)
    frame.stage, frame.is_inline = block.whole, is_tracing()
    frame.keeps_views = block.may_give_operand
    return frame
end

@untyped is_users_function(x)::Bool = x isa Function && !is_library(typeof(x).name.module)

"Whether no array can be reached through `x`."
@untyped function holds_nothing(x)::Bool
    isbits(x) && (nfields(x) == 0 || !holds_function(typeof(x))) || return false
    is_users_function(x) || return true
    known = definitions_of(x)
    for variable in known.variables
        getglobal(variable.mod, variable.name) isa Number || return false
    end
    return !known.has_mutable_constant
end

function holds_function(T::DataType)::Bool
    for field in Base.datatype_fieldtypes(T)
        ((field::DataType).super === Function || holds_function(field)) && return true
    end
    return false
end

"Adds the arrays that `x` holds, or reads as globals, which a statement could have written."
@untyped function add_watched!(frame::Frame, x)::Nothing
    (frame.is_inline || holds_nothing(x)) && return add!(frame, nothing)
    x isa Array && haskey(DTYPE_CODES, eltype(x)) && return add!(frame, x)
    found = []
    find_arrays!(found, x, IdSet{Any}())
    return add!(frame, found)
end

@untyped function find_arrays!(found::Vector{Any}, x, seen::IdSet{Any})::Nothing
    (x isa Method || holds_nothing(x) || x in seen) && return
    push!(seen, x)
    if is_users_function(x)
        known = definitions_of(x)
        foreach(constant -> find_arrays!(found, constant, seen), known.fixed)
        foreach(name -> find_arrays!(found, getglobal(name.mod, name.name), seen), known.variables)
    end
    if x isa Union{Array,Memory} && isbitstype(eltype(x))
        haskey(DTYPE_CODES, eltype(x)) && push!(found, x)
    elseif x isa Union{StridedArray,DeviceArray} && haskey(DTYPE_CODES, eltype(x))
        push!(found, x)
    elseif x isa Union{Array,Memory}
        for i in 1:length(x)::Int
            isassigned(x, i) && find_arrays!(found, x[i], seen)
        end
    elseif x isa AbstractArray || kind_of(x) != STATIC
        for i in 1:nfields(x)
            isdefined(x, i) && find_arrays!(found, getfield(x, i), seen)
        end
    end
    return
end

"Runs the block, and gives the tuple of the temporaries that are stored, if there are any."
@noinline function launch(block::Block, frame::Frame)
    whole = block.whole
    if frame.is_inline
        result = traced_call(whole, copy(frame.flat.leaves))
    else
        plan = plan_for(whole.plans, frame, whole, true)
        result = plan.jitted === nothing ? launch_each(block, frame) : run_plan(plan, frame)
    end
    return_frame(whole.plans, frame)
    return result
end

function launch_each(block::Block, frame::Frame)
    temporaries = ntuple(Returns(nothing), block.whole.temporaries)
    for stage in block.steps
        add_tree!(frame, temporaries)
        plan = plan_for(stage.plans, frame, stage, true)
        statement = stage.statements[1]
        plan.jitted === nothing && throw(TraceError(string(statement.source), statement.location,
            "it writes to an array, and then uses another that shares its memory"))
        temporaries = something(run_plan(plan, frame), ())
    end
    return isempty(block.whole.results) ? nothing : temporaries[block.whole.results]
end

@specialize

@noinline add_watched!(frame::Frame, ::Element)::Nothing = add!(frame, nothing)

"`x[indices...]`, with no copy where that is part of an array of numbers."
part(x, indices...) = x[indices...]
part(x::AbstractArray{<:Element}, indices...) = view(x, indices...)

@nospecialize
