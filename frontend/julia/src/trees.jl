# Nested tuples, vectors, dictionaries, structs and closures, taken apart into their arrays and
# numbers and put together again around others.

@enum Kind::Int LEAF STATIC TUPLE NAMED LIST DICTIONARY WRAPPER STRUCT

"A sequence of trees. Two have the same structure if their `words` and `statics` are the same."
struct Flat
    words::Vector{Int}
    statics::Vector{Any}
    leaves::Vector{Any}
end

Flat() = Flat(Int[], [], [])

const MAX_DEPTH = 64

@untyped function push_static!(flat::Flat, x)::Nothing
    push!(flat.words, Int(STATIC))
    push!(flat.statics, x)
    return
end

@untyped function push_branch!(flat::Flat, kind::Kind, label, count::Int)::Nothing
    push!(flat.words, Int(kind), count)
    push!(flat.statics, label)
    return
end

@untyped function classify(T::DataType)::Kind
    T <: AdjOrTrans && return WRAPPER
    T <: Union{Element,Traced,TracedArray} && return LEAF
    T <: AbstractArray && !(T <: AbstractRange) && haskey(DTYPE_CODES, eltype(T)) && return LEAF
    T <: Tuple && return TUPLE
    T <: NamedTuple && return NAMED
    T <: Dict && return DICTIONARY
    if T <: Array
        E = eltype(T)
        E <: Number && isconcretetype(E) && !(E <: Traced) && element_type(E)
        return LIST
    end
    is_whole = T <: Union{Number,AbstractString,AbstractArray,Type,Module,IO,Task,Jitted}
    return is_whole || fieldcount(T) == 0 ? STATIC : STRUCT
end

"Subtyping at run time is slow, so its answers are kept. Readers take no lock."
mutable struct Kinds
    @atomic known::IdDict{DataType,Kind}
end

const KINDS = Kinds(IdDict{DataType,Kind}())

@untyped function kind_of(x)::Kind
    known = @atomic :acquire KINDS.known
    kind = get(known, typeof(x), nothing)
    kind === nothing || return kind
    more = copy(known)
    kind = more[typeof(x)] = classify(typeof(x))
    @atomic :release KINDS.known = more
    return kind
end

"The type that the definition of `T` gives to a field, which may be a parameter."
declared_type(T::DataType, field::Int) = fieldtype(Base.unwrap_unionall(T.name.wrapper), field)

"An integer in a struct is likely a size, and a float is traced only where its field allows."
@untyped function is_static_field(T::DataType, field::Int, x)::Bool
    x isa Element || return false
    x isa Integer && return true
    declared = declared_type(T, field)
    bound = declared isa TypeVar ? declared.ub : declared
    return Base.has_free_typevars(bound) || !(Traced{typeof(x)} <: bound)
end

@untyped function flatten!(flat::Flat, x, depth::Int=0)::Nothing
    depth > MAX_DEPTH && refuse("a ", typeof(x), " holds itself, or is nested too deeply")
    kind = kind_of(x)
    if kind == WRAPPER
        push_branch!(flat, WRAPPER, x isa Adjoint ? adjoint : transpose, 1)
        flatten!(flat, parent(x), depth + 1)
    elseif x isa TracedArray && x.cell.is_row
        vector = x.cell.parent
        push_branch!(flat, WRAPPER, adjoint, 1)
        flatten!(flat, vector === nothing ? vec(x) : traced_array(vector), depth + 1)
    elseif kind == LEAF
        push!(flat.words, Int(LEAF))
        push!(flat.leaves, x)
    elseif kind == TUPLE || kind == NAMED
        push_branch!(flat, kind, kind == TUPLE ? nothing : typeof(x).parameters[1], nfields(x))
        for i in 1:nfields(x)
            flatten!(flat, getfield(x, i), depth + 1)
        end
    elseif kind == LIST
        push_branch!(flat, LIST, typeof(x), length(x)::Int + 1)
        push_static!(flat, size(x))
        for i in 1:length(x)::Int
            flatten!(flat, x[i], depth + 1)
        end
    elseif kind == DICTIONARY
        push_branch!(flat, DICTIONARY, typeof(x), 2 * length(x)::Int)
        for key in sort!(collect(Any, keys(x)); by=hash)
            push_static!(flat, key)
            flatten!(flat, x[key], depth + 1)
        end
    elseif kind == STATIC || !all(i -> isdefined(x, i), 1:nfields(x))
        push_static!(flat, x)
    else
        push_branch!(flat, STRUCT, typeof(x), nfields(x))
        for i in 1:nfields(x)
            field = getfield(x, i)
            is_static_field(typeof(x), i, field) ? push_static!(flat, field) :
            flatten!(flat, field, depth + 1)
        end
    end
    return
end

@untyped flattened(x)::Flat = (flat = Flat(); flatten!(flat, x); flat)

"Whether two vectors hold the very same objects."
function identical(a::Vector{Any}, b::Vector{Any})::Bool
    length(a) == length(b) || return false
    for i in eachindex(a)
        a[i] === b[i] || return false
    end
    return true
end

"One tree, without its leaves."
mutable struct Template
    const kind::Kind
    const label::Any  # The number of a leaf, a static value, or the type or names of a branch.
    const children::Vector{Template}
    built::Union{DataType,Nothing}  # The type that it had last, which is likely to serve again.
end

mutable struct Cursor
    word::Int
    static::Int
    leaf::Int
end

function next_template(flat::Flat, at::Cursor)::Template
    kind = Kind(flat.words[at.word+=1])
    kind == LEAF && return Template(kind, at.leaf += 1, Template[], nothing)
    label = flat.statics[at.static+=1]
    count = kind == STATIC ? 0 : flat.words[at.word+=1]
    return Template(kind, label, Template[next_template(flat, at) for _ in 1:count], nothing)
end

function templates(flat::Flat)::Vector{Template}
    at, all = Cursor(0, 0, 0), Template[]
    while at.word < length(flat.words)
        push!(all, next_template(flat, at))
    end
    return all
end

template(flat::Flat)::Template = only(templates(flat))

"The tree around other `leaves`. Its types change as far as they must to hold them."
function rebuild(tree::Template, leaves::Vector{Any})
    tree.kind == LEAF && return leaves[tree.label::Int]
    tree.kind == STATIC && return tree.label
    parts = Any[rebuild(child, leaves) for child in tree.children]
    tree.kind == TUPLE && return (parts...,)
    tree.kind == WRAPPER && return tree.label(parts[1])
    tree.kind == LIST && return rebuild_list(tree.label::DataType, popfirst!(parts), parts)
    if tree.kind == DICTIONARY
        values = parts[2:2:end]
        T = Dict{keytype(tree.label),holding(valtype(tree.label), values)}
        return T(zip(parts[1:2:end], values))
    end
    T = tree.built
    if T === nothing || !has_field_types(T, parts)
        T = tree.built = tree.kind == NAMED ? NamedTuple{tree.label,typeof((parts...,))} :
                         retyped(tree.label::DataType, parts)
    end
    return construct(T, parts)
end

function has_field_types(T::DataType, fields::Vector{Any})::Bool
    for i in eachindex(fields)
        fields[i] isa fieldtype(T, i) || return false
    end
    return true
end

"`T` if that holds all the items, and otherwise the narrowest type that does."
@untyped function holding(T::Type, items::Vector{Any})::Type
    all(item -> item isa T, items) && return T
    joined = Union{}
    for item in items
        item isa joined || (joined = typejoin(joined, typeof(item)))
    end
    return joined
end

@untyped function rebuild_list(T::DataType, dims, items::Vector{Any})
    list = Array{holding(eltype(T), items)}(undef, dims)
    for i in eachindex(items)
        list[i] = items[i]
    end
    return list
end

"`T`, with those parameters changed that are the types of whole fields."
function retyped(T::DataType, fields::Vector{Any})::DataType
    has_field_types(T, fields) && return T
    variables = Base.unwrap_unionall(T.name.wrapper).parameters
    parameters = Any[T.parameters...]
    for (i, field) in enumerate(fields)
        position = findfirst(variable -> variable === declared_type(T, i), variables)
        position === nothing || field isa fieldtype(T, i) ||
            (parameters[position] = Core.Typeof(field))
    end
    changed = try
        T.name.wrapper{parameters...}
    catch error
        error isa TypeError || rethrow()
        T
    end
    for (i, field) in enumerate(fields)
        field isa fieldtype(changed, i) || refuse("the field ", fieldname(T, i), " of ", T,
            " cannot hold a traced value; give it a type parameter of its own")
    end
    return changed
end

"The leaves of `x`, which must have the structure and sizes of `model`."
@untyped function leaves_like(x, model::Flat, what::String)::Vector{Any}
    flat = flattened(x)
    flat.words == model.words && identical(labels(flat), labels(model)) ||
        throw(ArgumentError("$what must have the same structure"))
    for (leaf, other) in zip(flat.leaves, model.leaves)
        size(leaf) == size(other) || throw(
            DimensionMismatch("$what differ in size: $(size(leaf)) and $(size(other))"))
    end
    return flat.leaves
end

"The names and keys in a tree, which two that go together must share."
labels(flat::Flat)::Vector{Any} =
    filter(x -> x isa Union{Symbol,String,Tuple{Vararg{Symbol}}}, flat.statics)
