# What profiles, and the warning about endless tracing, call a function and its arguments.

"The name, the line and the names of the arguments."
function identify(jitted::Jitted)::Tuple{String,LineNumberNode,Vector{Any}}
    f = jitted.f isa Differentiated ? jitted.f.f : jitted.f
    found = methods(f)
    name = f isa Function ? String(nameof(f)) : ""
    length(found) == 1 && !is_library(found[1].module) || return name, LineNumberNode(0), []
    method = found[1]
    return startswith(name, '#') ? "" : name, LineNumberNode(Int(method.line), method.file),
    Any[Base.method_argnames(method)[2:end-method.isva]...]
end

function identify(stage::Stage)::Tuple{String,LineNumberNode,Vector{Any}}
    location = stage.statements[1].location
    return "@fuse at $(basename(string(location.file))):$(location.line)", location, stage.operands
end

"Adds the path of each leaf of `tree`, and the text of each static value."
function describe_tree!(paths::Vector{String}, statics::Vector{String}, tree::Template,
    path::String)::Nothing
    tree.kind == LEAF && push!(paths, path)
    tree.kind == STATIC && push!(statics, value_text(tree.label))
    for (i, child) in enumerate(tree.children)
        step = tree.kind == NAMED ? ".$(tree.label[i])" :
            tree.kind == STRUCT ? ".$(fieldname(tree.label, i))" :
               tree.kind == TUPLE ? "[$i]" : tree.kind == LIST ? "[$(i - 1)]" : ""
        describe_tree!(paths, statics, child, path * step)
    end
    return
end

@untyped value_text(x)::String =
    isbits(x) || x isa Union{Symbol,String,Type} ? repr(x) :
        "$(nameof(typeof(x))) #$(objectid(x) % UInt16)"

"Until a function has been traced this often, only a profile needs the names of its arguments."
const QUIET_TRACES = 4

"The library's jitted function for a new plan. It continues the history of the plans before it."
@untyped function jitted_for(graph::Handle, plans::Plans, frame::Frame, body,
    inputs::Vector{Int}, definitions::Definitions)::Value
    name, location, arguments = identify(body)::Tuple{String,LineNumberNode,Vector{Any}}
    if body === SHARED  # Its plans are of unrelated calls, so they have no history.
        return Value(retain(call("jit", graph,
            Keyword(:name, String(nameof(frame.flat.statics[1]))))))
    end
    keywords = Any[Keyword(:name, name)]
    location.file === nothing ||
        push!(keywords, Keyword(:file, String(location.file)), Keyword(:line, location.line))
    latest = plans.latest
    latest === nothing || latest.handle == C_NULL ||
        push!(keywords, Keyword(:variant_of, latest.handle))
    if (plans.traces += 1) > QUIET_TRACES || current().is_profiled
        paths, constants = String[], Record(String[], [])
        for (i, tree) in enumerate(templates(frame.flat))
            is_named = i <= length(arguments) && arguments[i] !== Symbol("#unused#")
            argument, statics = is_named ? string(arguments[i]) : "argument $i", String[]
            describe_tree!(paths, statics, tree, argument)
            isempty(statics) || add_constant!(constants, argument, join(statics, ", "))
        end
        for (variable, value) in zip(definitions.variables, definitions.values)
            add_constant!(constants, "the global $(variable.name)", value_text(value))
        end
        add_constant!(constants, "its code",
            "version $(hash(map(objectid, definitions.fixed)) % UInt16)")
        push!(keywords, Keyword(:argnames, Any[paths[leaf] for leaf in inputs]),
            Keyword(:constants, constants))
    end
    return plans.latest = Value(retain(call("jit", graph, keywords...)))
end

function add_constant!(constants::Record, name::String, text::String)::Nothing
    name in constants.keys && return
    push!(constants.keys, name)
    push!(constants.items, text)
    return
end

"By return address. Only the task that traces uses it."
const USER_LINES = Dict{Any,LineNumberNode}()

"In a profile, tells the library which of the user's lines is being traced. A block knows its own."
function note_line()::Nothing
    trace = current()
    trace.is_profiled && !(trace.subject isa Stage) || return
    for address in backtrace()
        location = get!(() -> user_location(Any[address]), USER_LINES, address)
        location.file === nothing || return set_location(location)
    end
    return
end
