# Questions about Julia's expressions, for the macro. A path is a name with any fields: `state.m`.

"These look at an array, but not at its elements."
const SIZE_FUNCTIONS = (:size, :length, :axes, :ndims, :eltype, :typeof, :firstindex, :lastindex)
const LAYOUT_FUNCTIONS =
    (SIZE_FUNCTIONS..., :view, :reshape, :vec, :transpose, :adjoint, :selectdim, :dropdims)

@untyped is_form(x, head::Symbol)::Bool = x isa Expr && x.head === head
@untyped is_field(x)::Bool = is_form(x, :.) && (x::Expr).args[2] isa QuoteNode
@untyped is_path(x)::Bool = x isa Symbol || (is_field(x) && is_path((x::Expr).args[1]))

@untyped function holds_for_any(test, items::Vector{Any})::Bool
    for item in items
        test(item)::Bool && return true
    end
    return false
end

"The operator `+` for `.+`, and `nothing` for anything that has no dot."
@untyped function undotted(x)::Union{Symbol,Nothing}
    is_form(x, :.) && length((x::Expr).args) == 1 && return (x::Expr).args[1]
    x isa Symbol || return nothing
    text = String(x)
    return length(text) > 1 && text[1] == '.' && text[2] != '.' ? Symbol(text[2:end]) : nothing
end

@untyped function is_dotted(x)::Bool
    x isa Expr || return false
    x.head === :call && return undotted(x.args[1]) !== nothing
    x.head === :comparison && return undotted(x.args[2]) !== nothing
    return x.head === :. ? is_form(x.args[end], :tuple) : undotted(x.head) !== nothing
end

@untyped function has_dots(x)::Bool
    x isa Expr && x.head !== :-> || return false
    return is_dotted(x) || holds_for_any(has_dots, x.args)
end

@untyped function callee_name(x)::Union{Symbol,Nothing}
    is_form(x, Symbol("'")) && return :adjoint
    is_form(x, :call) || return nothing
    f = (x::Expr).args[1]
    f isa GlobalRef && return f.name
    return f isa Symbol ? f : is_field(f) ? ((f::Expr).args[2]::QuoteNode).value :
           f isa Function ? nameof(f) : nothing
end

"The paths in `x`. With `only_read`, those that only a layout function sees are left out."
@untyped function paths!(found::Vector{Any}, x, only_read::Bool, is_seen::Bool=true)::Vector{Any}
    if is_path(x)
        (is_seen || !only_read) && push!(found, x)
    elseif is_form(x, :->)
        parameters = paths!([], (x::Expr).args[1], false)
        for path in paths!([], (x::Expr).args[2], only_read)
            holds_for_any(name -> is_within(path, name), parameters) || push!(found, path)
        end
    elseif x isa Expr
        is_layout = callee_name(x) in LAYOUT_FUNCTIONS
        subject = x.head === :call ? 2 : 1
        for i in (x.head === :kw ? 2 : 1):length(x.args)
            paths!(found, x.args[i], only_read, !is_layout || i != subject ||
                (is_seen && !(callee_name(x) in SIZE_FUNCTIONS)))
        end
    end
    return found
end

@untyped is_within(path, outer)::Bool =
    is_same_path(path, outer) || (is_field(path) && is_within((path::Expr).args[1], outer))

@untyped function is_same_path(a, b)::Bool
    is_field(a) && is_field(b) || return a === b
    return (a::Expr).args[2] === (b::Expr).args[2] &&
        is_same_path((a::Expr).args[1], (b::Expr).args[1])
end

"Whether every name in `x` is sure to be evaluated, and in this scope."
@untyped is_only_calls(x)::Bool =
    !(x isa Expr) || (x.head in (:call, :., :ref, :tuple, :kw, :parameters) && 
                      !holds_for_any(y -> y === :end || y === :begin || !is_only_calls(y), x.args))

function indices_of(reference::Expr)::Vector{Any}
    base, count = reference.args[1], length(reference.args) - 1
    return Any[with_ends(reference.args[i+1], base, count == 1 ? 0 : i) for i in 1:count]
end

@untyped with_views(x)::Expr = Expr(:macrocall, GlobalRef(Base, Symbol("@views")), nothing, x)

"An index into dimension `dim` of `base`, or into all for 0, with `begin` and `end` spelled out."
@untyped function with_ends(index, base, dim::Int)
    if index === :end || index === :begin
        f = GlobalRef(Base, index === :end ? :lastindex : :firstindex)
        return dim == 0 ? Expr(:call, f, base) : Expr(:call, f, base, dim)
    end
    index isa Expr || return index
    inner = index.head === :ref ? 1 : length(index.args)
    return Expr(index.head,
        Any[i <= inner ? with_ends(x, base, dim) : x for (i, x) in enumerate(index.args)]...)
end

@untyped function is_assignment(x)::Bool
    x isa Expr || return false
    text = String(x.head)
    return endswith(text, '=') && length(x.args) == 2
end

@untyped is_control(x)::Bool =
    x isa Expr && x.head in (:for, :while, :if, :let, :try, :return, :&&, :||)

"Expands the macros in `x`, but keeps those that only ask for views in a form that can be read."
@untyped function expanded(caller::Module, x)
    x isa Expr && x.head !== :quote || return x
    if x.head === :macrocall
        name = x.args[1]
        name === Symbol("@inbounds") && return expanded(caller, x.args[end])
        name === Symbol("@views") && is_statement(x.args[end]) &&
            return Expr(:views, expanded(caller, x.args[end]))
        if name === Symbol("@view") && is_form(x.args[end], :ref)
            reference = expanded(caller, x.args[end])::Expr
            return Expr(:call, GlobalRef(Base, :view), reference.args[1], indices_of(reference)...)
        end
        return expanded(caller, macroexpand(caller, x; recursive=false))
    end
    return Expr(x.head, Any[expanded(caller, inner) for inner in x.args]...)
end

@untyped is_statement(x)::Bool = is_assignment(x) || is_form(x, :block) || is_form(x, :macrocall)
