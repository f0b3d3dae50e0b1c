# Turns whatever stopped a trace into an error that names the user's expression.

"Code that cannot become part of a kernel. Nothing has run, and no array has changed."
struct TraceError <: Exception
    expression::String
    location::LineNumberNode
    cause::String
end

function Base.showerror(io::IO, error::TraceError)
    print(io, "Hotfuse cannot trace `", error.expression, "`")
    error.location.file === nothing ||
        print(io, " at ", error.location.file, ":", error.location.line)
    print(io, ": ", error.cause)
end

"Thrown where the cause is known, and caught where the expression is."
struct Untraceable <: Exception
    cause::String
end

Base.showerror(io::IO, error::Untraceable) = print(io, "Hotfuse: ", error.cause)

@untyped refuse(words...) = throw(Untraceable(string(words...)))

@untyped is_tracer(x)::Bool = x isa Traced || x isa TracedArray

@untyped type_name(x)::String = string(x isa Traced ? x.node.type : Core.Typeof(x))

"Why tracing is to blame for `error`, or `nothing` if it is not."
@untyped function cause_of(error)::Union{String,Nothing}
    error isa Untraceable && return error.cause
    if error isa TypeError && is_tracer(error.got)
        error.expected === Bool && return "it branches on a traced value. Use ifelse, & and | " *
            "in place of if, ?:, && and ||, or pass a value that never changes in a Val"
        return "a traced value is not a plain $(error.expected)"
    elseif error isa MethodError && error.args isa Tuple && any(is_tracer, error.args)
        call = string(error.f, "(", join(Any["::" * type_name(x) for x in error.args], ", "), ")")
        return "$call has no method for traced values. Your own functions must take any Real or " *
               "AbstractArray, and an integer that is a size or a count must come in a Val"
    end
    error isa StackOverflowError && return "it recurses without end on traced values"
    return nothing
end

"Base names its files by relative paths."
is_library_file(file::String)::Bool =
    dirname(file) in (@__DIR__, joinpath(dirname(@__DIR__), "ext")) ||
        occursin("/share/julia/", file) ||
    (endswith(file, ".jl") && !isabspath(file))

"The innermost line of the user's own code."
function user_location(backtrace::Vector)::LineNumberNode
    for address in backtrace, frame in StackTraces.lookup(address)::Vector{StackTraces.StackFrame}
        frame.from_c || frame.line < 1 || is_library_file(String(frame.file)) ||
            return LineNumberNode(frame.line, frame.file)
    end
    return LineNumberNode(0)
end

function source_text(location::LineNumberNode)::String
    path = string(location.file)
    lines = isfile(path) ? readlines(path) : String[]
    return location.line in eachindex(lines) ? strip(lines[location.line]) : ""
end

"In a catch block: the error to throw for one that arose while the function `f` was traced."
@untyped function explained(error, f)
    cause = cause_of(error)
    cause === nothing && return error
    location = user_location(catch_backtrace())
    text = source_text(location)
    return TraceError(isempty(text) ? string(f, "(…)") : text, location, cause)
end
