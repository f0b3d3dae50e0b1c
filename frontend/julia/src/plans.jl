# From a frame to a launch: finds the plan for these arguments, or traces one. `@fuse` and `jit`
# differ only in what they trace.

"An array or a number that each call makes."
struct Created
    element::DataType
    dims::Vector{Int}
    host_type::DataType
    host_dims::Tuple
    is_number::Bool
end

struct Plan
    hash::UInt
    words::Vector{Int}
    statics::Vector{Any}
    signature::Vector{Int}
    definitions::Definitions
    jitted::Union{Value,Nothing}  # Nothing if the arguments overlap too much for one launch.
    inputs::Vector{Int}
    outputs::Vector{Int}  # The leaves that are written, and then those that are created.
    created::Vector{Created}
    result::Template
    sources::Vector{Int}  # For each leaf of the result, its number in the frame.
end

const MAX_PLANS = 256

"Readers take no lock, so the list is replaced whole."
mutable struct Plans
    @atomic list::Vector{Plan}
    @atomic spare::Union{Frame,Nothing}
    latest::Union{Value,Nothing}  # This and the next are used only while tracing.
    traces::Int
end

Plans() = Plans(Plan[], nothing, nothing, 0)

function take_frame(plans::Plans)::Frame
    frame = @atomicswap plans.spare = nothing
    return frame === nothing ? Frame() : frame
end

return_frame(plans::Plans, frame::Frame)::Nothing =
    (@atomic :release plans.spare = clear!(frame); nothing)

function hash_of(frame::Frame)::UInt
    mixed = UInt(0)
    for word in frame.signature
        mixed = (mixed + word % UInt) * 0x9e3779b97f4a7c15
    end
    return mixed
end

matches(plan::Plan, frame::Frame, hash::UInt)::Bool =
    plan.hash == hash && plan.signature == frame.signature && plan.words == frame.flat.words &&
    identical(plan.statics, frame.flat.statics)

function is_current(plan::Plan)::Bool
    jitted = plan.jitted
    return (jitted === nothing || jitted.handle != C_NULL) && is_current(plan.definitions)
end

"""
The plan for `body`, which `traced_call(body, arguments)` traces. `is_strict` keeps no plan that
reads a global array or Ref.
"""
@untyped function plan_for(plans::Plans, frame::Frame, body, is_strict::Bool)::Plan
    overlaps = find_overlaps!(frame)
    hash = hash_of(frame)
    for plan in @atomic :acquire plans.list
        matches(plan, frame, hash) && is_current(plan) || continue
        resize!(frame.signature, overlaps - 1)
        return plan
    end
    return add_plan!(plans, frame, body, is_strict, overlaps)
end

@untyped function add_plan!(plans::Plans, frame::Frame, body, is_strict::Bool, overlaps::Int)::Plan
    plan = with_trace(trace -> trace_plan(trace, plans, frame, body, overlaps), body)::Plan
    if !(is_strict && reads_mutable(plan.definitions))
        others = filter(other -> !matches(other, frame, plan.hash), @atomic plans.list)
        @atomic plans.list = pushfirst!(others[1:min(end, MAX_PLANS - 1)], plan)
    end
    resize!(frame.signature, overlaps - 1)
    return plan
end

"For each leaf, the first one that is the same view."
function first_views(frame::Frame, overlaps::Int)::Vector{Int}
    firsts = collect(eachindex(frame.places))
    for i in overlaps:2:length(frame.signature)
        a, b = frame.signature[i], frame.signature[i+1]
        b < 0 && (firsts[-b] = min(firsts[-b], a))
    end
    return firsts
end

function make_tracers(frame::Frame, overlaps::Int, firsts::Vector{Int},
    given::Vector{Handle})::Vector{Any}
    tracers, next = Any[], 0
    for (leaf, place) in enumerate(frame.places)
        if firsts[leaf] != leaf
            push!(tracers, tracers[firsts[leaf]])
            continue
        end
        node = Node(given[next+=1])
        cell = Cell(node)
        place.holder == COPIED &&
            (cell.frozen = "only an Array, a strided view or a DeviceArray can be written")
        push!(tracers, place.holder == NUMBER ? traced_number(node) : traced_array(cell))
    end
    for i in overlaps:2:length(frame.signature)
        frame.signature[i+1] < 0 && continue
        a, b = (tracers[frame.signature[i]]::TracedArray).cell,
            (tracers[frame.signature[i+1]]::TracedArray).cell
        push!(a.overlapping, b)
        push!(b.overlapping, a)
    end
    return tracers
end

"Traces `body` on the frame's trees around `tracers`, and gives its result."
@untyped function call_on_tracers(body, frame::Frame, tracers::Vector{Any})::Flat
    arguments = Any[rebuild(tree, tracers) for tree in templates(frame.flat)]
    before = flattened(arguments)
    result = flattened(traced_call(body, arguments))
    after = flattened(arguments)
    before.words == after.words && identical(before.leaves, after.leaves) &&
        identical(before.statics, after.statics) ||
        refuse("it changes a field or an item of an argument; it may only write to arrays")
    return result
end

@untyped function trace_plan(trace::Trace, plans::Plans, frame::Frame, body,
    overlaps::Int)::Plan
    firsts = first_views(frame, overlaps)
    inputs = filter(leaf -> firsts[leaf] == leaf, eachindex(firsts))
    outputs, created, sources, result = Int[], Created[], Int[], Ref{Flat}()
    flat_body = callback() do given::Vector{Handle}
        tracers = make_tracers(frame, overlaps, firsts, given)
        result[] = call_on_tracers(body, frame, tracers)
        values, numbers = Node[], IdDict{Any,Int}()
        for leaf in inputs
            x = tracers[leaf]
            x isa TracedArray && frame.places[leaf].holder != COPIED || continue
            numbers[x] = leaf
            x.cell.is_written && (push!(outputs, leaf); push!(values, x.cell.node))
        end
        for x in result[].leaves
            if !haskey(numbers, x)
                node = node_of(x)
                host_type = Array{node.type,length(node.dims)}
                push!(created,
                    Created(node.type, node.dims, host_type, (node.dims...,), x isa Number))
                push!(values, node)
                push!(outputs, length(tracers) + length(created))
                numbers[x] = outputs[end]
            end
            push!(sources, numbers[x])
        end
        return values
    end
    types = Any[type_record(frame, frame.places[leaf]) for leaf in inputs]
    graph = call("trace", flat_body, types...)
    statics = copy(frame.flat.statics)
    definitions = Definitions(pushfirst!(copy(statics), body isa Jitted ? body.f : nothing))
    check_identity(definitions, trace.types)
    jitted = trace.overlap ? nothing : jitted_for(graph, plans, frame, body, inputs, definitions)
    return Plan(hash_of(frame), copy(frame.flat.words), statics, copy(frame.signature),
        definitions, jitted, inputs, outputs, created, template(result[]), sources)
end

"Runs a plan that has a function, and gives its result."
function run_plan(plan::Plan, frame::Frame)
    if isempty(plan.sources)
        run_frame(frame, plan.jitted::Value, plan.inputs, plan.outputs)
        return rebuild(plan.result, frame.flat.leaves)
    end
    leaves, device = frame.flat.leaves, device_of(frame)
    count, axes, words, spans =
        length(leaves), length(frame.axes), length(frame.signature), length(frame.spans)
    for new in plan.created
        x = device === nothing ? new.host_type(undef, new.host_dims) :
            allocated(new.element, new.dims, device_name(device))
        push!(leaves, x)
        describe!(frame, x)
    end
    run_frame(frame, plan.jitted::Value, plan.inputs, plan.outputs)
    for (i, new) in enumerate(plan.created)
        x = leaves[count+i]
        new.is_number && (leaves[count+i] = (x isa DeviceArray ? Array(x) : x)[])
    end
    result = rebuild(plan.result, leaves[plan.sources])
    resize!(leaves, count)
    resize!(frame.places, count)
    resize!(frame.axes, axes)
    resize!(frame.signature, words)
    resize!(frame.spans, spans)
    return result
end
