# A traced number is no Float32, and a traced array no Array, so code that asks what a value is
# would silently go another way than on plain ones. After a trace, this looks for such a question in
# the user's methods, as Julia has specialized them for traced values.

const IDENTITY_TESTS = (:isa, :typeof, :(===), :(!==), :≡, :≢)

"The type that `T` stands for."
@untyped function plain_type(T)
    T isa DataType || return T
    T <: Tuple && return Tuple{Any[plain_type(part) for part in T.parameters]...}
    T.name === Base.typename(Traced) && return T.parameters[1]
    return T.name === Base.typename(TracedArray) ? Array{T.parameters[1],T.parameters[2]} : T
end

"Whether `T` is one of `types`, or has one among its parameters."
@untyped function mentions(T, types::Base.IdSet{Any})::Bool
    T isa DataType || return false
    T in types && return true
    for part in T.parameters
        mentions(part, types) && return true
    end
    return false
end

@untyped function refuse_at(method::Method, cause::String)
    location = LineNumberNode(Int(method.line), method.file)
    text = source_text(location)
    throw(TraceError(isempty(text) ? String(method.name) : text, location, cause))
end

"Refuses a method that traced values reach, where plain ones would reach another."
function check_dispatch(method::Method, signature::DataType)::Nothing
    plain = plain_type(signature)
    # One that takes only traced values was written for them.
    plain !== signature && plain <: method.sig || return
    match = Base._which(plain; raise=false)
    match === nothing || match.method === method || is_library(match.method.module) ||
        refuse_at(method, "its method $(match.method) does not take a traced value, which is " *
            "only a Real or an AbstractArray")
    return
end

@untyped names_test(x)::Bool =
    x isa Expr ? holds_for_any(names_test, x.args) :
    x isa GlobalRef && x.name in IDENTITY_TESTS && !is_library(x.mod)

"What Julia has inferred about a term of `code`."
@untyped inferred(code::Core.CodeInfo, x) =
    x isa Core.SSAValue ? code.ssavaluetypes[x.id] :
    x isa Core.SlotNumber ? code.slottypes[x.id] :
    x isa GlobalRef ? Any : Core.Const(x isa QuoteNode ? x.value : x)

@untyped inferred_type(code::Core.CodeInfo, x) = Core.Compiler.widenconst(inferred(code, x))

"The function and the arguments, if the term is a call of a function that the user has named."
@untyped function named_call(code::Core.CodeInfo, x)::Vector{Any}
    x isa Core.SSAValue && return named_call(code, code.code[x.id])
    is_form(x, :(=)) && return named_call(code, x.args[2])
    name = is_form(x, :call) ? global_named(x.args[1], code.code) : nothing
    name !== nothing && !is_library(name.mod) && isdefinedglobal(name.mod, name.name) || return []
    return Any[getglobal(name.mod, name.name), x.args[2:end]...]
end

"Whether the term `x` may be the type `T`, by `typeof` or as a method's parameter."
@untyped function may_be_type(code::Core.CodeInfo, x, T::DataType)::Bool
    known, call = inferred(code, x), named_call(code, x)
    known isa Core.Const && return known.val === T
    return length(call) == 2 && call[1] === typeof && T <: inferred_type(code, call[2])
end

"""
Whether `f(a, b)` could hold for a plain value, but not for the traced one of type `T`. A test that
only traced values pass was written for them.
"""
@untyped function can_differ(code::Core.CodeInfo, f, a, b, T::DataType)::Bool
    plain, other = plain_type(T), inferred(code, b)
    is_identity = f === (===) || f === (!==)
    if other isa Core.Const && other.val isa Type
        f === isa && return T <: inferred_type(code, a) && plain <: other.val && !(T <: other.val)
        may_be_type(code, a, T) || return false
        f === (<:) && return plain <: other.val && !(T <: other.val)
        return (is_identity || f === (==) || f === (!=)) && plain === other.val
    end
    B = inferred_type(code, b)
    return is_identity && T <: Traced && T <: inferred_type(code, a) && (T <: B || plain <: B)
end

function check_tests(method::Method, signature::DataType, types::Base.IdSet{Any})::Nothing
    for (code, _) in Base.code_typed_by_type(signature; optimize=false)
        code isa Core.CodeInfo || continue
        for (i, statement) in enumerate(code.code)
            call = named_call(code, statement)
            length(call) == 3 && code.ssavaluetypes[i] !== Union{} || continue
            f, a, b = call
            for T in types
                can_differ(code, f, a, b, T) ||
                    (f !== isa && f !== (<:) && can_differ(code, f, b, a, T)) || continue
                refuse_at(method, "it uses $f to ask what a value is, and a traced one is only a " *
                    "Real or an AbstractArray; ask for its eltype, or compare with == or isequal")
            end
        end
    end
    return
end

"`types` are those of the trace's values. A specialization for others is from another trace."
function check_identity(known::Definitions, types::Base.IdSet{Any})::Nothing
    for method in known.fixed
        method isa Method || continue
        for instance in Base.specializations(method)
            signature = instance.specTypes
            signature isa DataType && mentions(signature, types) || continue
            check_dispatch(method, signature)
            method in known.testing && check_tests(method, signature, types)
        end
    end
    return
end
