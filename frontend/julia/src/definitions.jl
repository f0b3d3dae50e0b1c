# What a trace took from the user's program besides its arguments: methods, constants and global
# variables. A plan serves only while those stay the same. They are found by reading the code of the
# traced functions, and of those that it names in turn, in Main and in their own packages.

const LIBRARIES = (:Base, :Core, :LinearAlgebra, :Statistics, :Hotfuse, :HotfuseStatistics)

is_library(m::Module)::Bool = nameof(Base.moduleroot(m)) in LIBRARIES

mutable struct Definitions
    const roots::Vector{Any}
    const fixed::Vector{Any}  # Methods and constants, which only a new world changes.
    const variables::Vector{GlobalRef}
    const values::Vector{Any}
    const testing::Vector{Method}  # Those that may ask what a value is.
    has_mutable_constant::Bool
    world::UInt
end

function Definitions(roots::Vector{Any})
    found = Definitions(roots, [], GlobalRef[], [], Method[], false, Base.tls_world_age())
    homes, seen = Module[Main], IdSet{Any}()
    for root in roots
        T = Base.unwrap_unionall(root isa Type ? root : typeof(root))
        T isa DataType && !is_library(T.name.module) && push!(homes, Base.moduleroot(T.name.module))
    end
    for root in roots
        visit_callable!(found, root, homes, seen)
    end
    return found
end

@untyped function visit_callable!(found::Definitions, f, homes::Vector{Module},
    seen::IdSet{Any})::Nothing
    if f isa Union{Function,Tuple,NamedTuple,Optimizer} && !(f in seen)
        push!(seen, f)
        for i in 1:nfields(f)
            isdefined(f, i) && visit_callable!(found, getfield(f, i), homes, seen)
        end
    end
    T = f isa Type ? f : typeof(f)
    named = Base.unwrap_unionall(T)
    named isa DataType && !(T in seen) || return
    push!(seen, T)
    Base.moduleroot(named.name.module) in homes || return
    for match in Base._methods_by_ftype(Tuple{T,Vararg{Any}}, -1, found.world)::Vector{Any}
        method = (match::Core.MethodMatch).method
        is_library(method.module) && continue
        push!(found.fixed, method)
        isdefined(method, :source) && method.source !== nothing || continue
        code = Base.uncompressed_ir(method).code
        (method.sig isa UnionAll || holds_for_any(names_test, code)) && push!(found.testing, method)
        visit_code!(found, code, code, homes, seen)
    end
    return
end

"The `GlobalRef` that a term of `code` reads, if it is a name or `Module.name`."
@untyped function global_named(term, code::Vector{Any})::Union{GlobalRef,Nothing}
    term isa GlobalRef && return term
    term isa Core.SSAValue && return global_named(code[term.id], code)
    is_form(term, :(=)) && return global_named((term::Expr).args[2], code)
    is_form(term, :call) && length((term::Expr).args) == 3 || return nothing
    f, outer, name = (term::Expr).args
    f isa GlobalRef && f.name === :getproperty && name isa QuoteNode || return nothing
    holder = global_named(outer, code)
    holder !== nothing && isdefinedglobal(holder.mod, holder.name) || return nothing
    home = getglobal(holder.mod, holder.name)
    return home isa Module && name.value isa Symbol ? GlobalRef(home, name.value) : nothing
end

function visit_code!(found::Definitions, terms::Vector{Any}, code::Vector{Any},
    homes::Vector{Module}, seen::IdSet{Any})::Nothing
    for term in terms
        term isa Expr && visit_code!(found, term.args, code, homes, seen)
        term = global_named(term, code)
        term isa GlobalRef && !(term in seen) && isdefinedglobal(term.mod, term.name) || continue
        push!(seen, term)
        is_library(Base.binding_module(term.mod, term.name)) && continue
        value = getglobal(term.mod, term.name)
        if isconst(term.mod, term.name)
            push!(found.fixed, value)
            found.has_mutable_constant |= can_change(value)
        else
            push!(found.variables, term)
            push!(found.values, value)
        end
        visit_callable!(found, value, homes, seen)
    end
    return
end

function is_current(known::Definitions)::Bool
    for i in eachindex(known.variables)
        variable = known.variables[i]
        getglobal(variable.mod, variable.name) === known.values[i] || return false
    end
    world = Base.tls_world_age()
    (known.world == world || isempty(known.fixed)) && return true
    identical(Definitions(known.roots).fixed, known.fixed) || return false
    known.world = world
    return true
end

@untyped function can_change(x)::Bool
    x isa Union{Method,Type,Module,Symbol,String,Jitted} && return false
    return ismutable(x) || any(i -> isdefined(x, i) && can_change(getfield(x, i)), 1:nfields(x))
end

"Whether the code reads a global whose contents can change unseen, such as an array or a Ref."
reads_mutable(known::Definitions)::Bool =
    known.has_mutable_constant || any(can_change, known.values)

const KNOWN_READS = Base.Lockable(IdDict{Any,Definitions}())

"What the code of the function `f` names, as that is now. It leaves out what `f` captures."
@untyped function definitions_of(f)::Definitions
    known = @lock KNOWN_READS get(KNOWN_READS[], typeof(f), nothing)
    known !== nothing && known.world == Base.tls_world_age() && return known
    known = Definitions(Any[typeof(f)])
    return @lock KNOWN_READS KNOWN_READS[][typeof(f)] = known
end
