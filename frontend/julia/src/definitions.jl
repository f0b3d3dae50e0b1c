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
    world::UInt
end

function Definitions(roots::Vector{Any})
    found = Definitions(roots, [], GlobalRef[], [], Base.tls_world_age())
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
        visit_code!(found, Base.uncompressed_ir(method).code, homes, seen)
    end
    return
end

function visit_code!(found::Definitions, code::Vector{Any}, homes::Vector{Module},
    seen::IdSet{Any})::Nothing
    for term in code
        term isa Expr && visit_code!(found, term.args, homes, seen)
        term isa GlobalRef && !(term in seen) && isdefinedglobal(term.mod, term.name) || continue
        push!(seen, term)
        is_library(Base.binding_module(term.mod, term.name)) && continue
        value = getglobal(term.mod, term.name)
        if isconst(term.mod, term.name)
            push!(found.fixed, value)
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
    any(can_change, known.fixed) || any(can_change, known.values)
