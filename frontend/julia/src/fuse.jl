# The macro: sorts a block into what is traced, and the operands that Julia evaluates before the
# launch. An expression is traced if it has a dot, or reads what an earlier statement has made.

mutable struct Parser
    const code::Vector{Any}  # What the macro expands to, so far.
    const statements::Vector{Term}
    const shared::Vector{Pair{Any,Term}}  # The operands that are names, until Julia assigns any.
    const temporaries::Vector{Symbol}
    const is_read::Vector{Bool}
    const written::Vector{Any}  # The paths, such as `state.m`, of the destinations so far.
    const operands::Vector{Any}
    location::LineNumberNode
    has_views::Bool  # Whether this is inside `@views`.
    value::Any  # Of the last statement: a temporary's number, or an expression.
end

const FRAME = :frame

@untyped function temporary_of(parser::Parser, name)::Union{Int,Nothing}
    return name isa Symbol ? findlast(==(name), parser.temporaries) : nothing
end

@untyped function uses_temporary(parser::Parser, x)::Bool
    for path in paths!([], x, false), name in parser.temporaries
        is_within(path, name) && return true
    end
    return false
end

"Whether Julia cannot evaluate `x` before the launch. As an operand, a mere view reads nothing yet."
@untyped function must_trace(parser::Parser, x)::Bool
    (has_dots(x) || uses_temporary(parser, x)) && return true
    for path in paths!([], x, true, false), destination in parser.written
        (is_within(path, destination) || is_within(destination, path)) && return true
    end
    return false
end

@untyped reject(parser::Parser, x, cause::String) =
    throw(TraceError(string(x isa Expr ? Base.remove_linenums!(copy(x)) : x), parser.location,
        cause))

@untyped term(parser::Parser, form::Form, value, parts::Vector{Term}, source)::Term =
    Term(form, value, parts, source, parser.location)

@untyped literal(parser::Parser, value)::Term = term(parser, LITERAL, value, Term[], value)

@untyped function add_operand!(parser::Parser, adder, code, source)::Term
    push!(parser.code, Expr(:call, adder, FRAME, code))
    return term(parser, OPERAND, length(push!(parser.operands, source)), Term[], nothing)
end

"Julia reads `x` before any statement has run. Arranges for an error if that can be told."
@untyped function watch!(parser::Parser, x)::Nothing
    isempty(parser.statements) && return
    check_pure(parser, x)
    isempty(parser.written) && return
    is_plain = is_only_calls(x)
    for path in paths!([], x, true, false)
        path isa Symbol && Base.isoperator(path) && continue
        is_plain || path isa Symbol || continue
        code = is_plain ? path : Expr(:if, Expr(:isdefined, path), path, nothing)
        operand = add_operand!(parser, add_watched!, esc(code), path)
        push!(parser.statements, term(parser, WATCH, nothing, [operand], x))
    end
    return
end

@untyped function check_pure(parser::Parser, x)::Nothing
    x isa Expr || return
    name = callee_name(x)
    name !== nothing && name !== :! && endswith(String(name), '!') &&
        reject(parser, x, "it would change its argument before the statements above it have run")
    foreach(inner -> check_pure(parser, inner), x.args)
    return
end

@untyped in_julia(parser::Parser, x) = esc(parser.has_views && x isa Expr ? with_views(x) : x)

@untyped function operand!(parser::Parser, x, is_static::Bool)::Term
    x isa Number && return literal(parser, x)
    is_shared = is_path(x) && !is_static
    for (path, known) in parser.shared
        is_shared && is_same_path(path, x) && return known
    end
    watch!(parser, x)
    added = add_operand!(parser, is_static ? add_static! : add!, in_julia(parser, x), x)
    is_shared && push!(parser.shared, Pair{Any,Term}(x, added))
    return added
end

"`x[indices...]`. Julia takes the part, unless it is one of a traced value."
function parse_part!(parser::Parser, x::Expr, is_view::Bool)::Term
    base, indices = x.args[1], indices_of(x)
    if has_dots(x) || uses_temporary(parser, x) || must_trace(parser, Expr(:tuple, indices...))
        parts = Term[literal(parser, is_view || parser.has_views ? part : getindex),
            parse!(parser, base)]
        append!(parts, Term[parse!(parser, index, true) for index in indices])
        return term(parser, CALL, Symbol[], parts, x)
    end
    watch!(parser, Expr(:tuple, indices...))
    is_form(base, :ref) || watch!(parser, base)
    base_code = is_form(base, :ref) ? with_views(base) : base
    return add_operand!(parser, add!, esc(Expr(:call, part, base_code, indices...)), x)
end

@untyped function dotted!(parser::Parser, f, arguments::Vector{Any}, source)::Term
    holds_for_any(x -> is_form(x, :kw) || is_form(x, :parameters) || is_form(x, :...), arguments) &&
        reject(parser, source, "a dotted call takes no keywords and no ...; wrap it in a function")
    parts = Term[parse!(parser, x) for x in pushfirst!(copy(arguments), f)]
    if f === :^ && length(arguments) == 2 && arguments[2] isa Int
        parts[3] = literal(parser, construct(Val{arguments[2]}, []))
        pushfirst!(parts, literal(parser, Base.literal_pow))
    end
    return term(parser, DOTTED, nothing, parts, source)
end

function parse_dotted!(parser::Parser, x::Expr)::Term
    x.head === :call && return dotted!(parser, undotted(x.args[1]), x.args[2:end], x)
    x.head === :. && return dotted!(parser, x.args[1], (x.args[2]::Expr).args, x)
    x.head === :.&& && return dotted!(parser, GlobalRef(Base, :&), x.args, x)
    x.head === :.|| && return dotted!(parser, GlobalRef(Base, :|), x.args, x)
    x.head === :comparison || reject(parser, x, "an assignment must be a statement of its own")
    first = Expr(:call, x.args[2], x.args[1], x.args[3])
    length(x.args) == 3 && return parse!(parser, first)
    return dotted!(parser, GlobalRef(Base, :&), Any[first, Expr(:comparison, x.args[3:end]...)], x)
end

function parse_call!(parser::Parser, x::Expr)::Term
    is_layout = callee_name(x) in LAYOUT_FUNCTIONS || x.args[1] === :(:)
    parts, names, values = Term[parse!(parser, x.args[1])], Symbol[], Term[]
    for argument in x.args[2:end]
        if is_form(argument, :kw) || is_form(argument, :parameters)
            for keyword in (is_form(argument, :kw) ? Any[argument] : (argument::Expr).args)
                keyword isa Symbol || is_form(keyword, :kw) ||
                    reject(parser, x, "name each keyword")
                push!(names, keyword isa Symbol ? keyword : (keyword::Expr).args[1])
                push!(values,
                    parse!(parser, keyword isa Symbol ? keyword : (keyword::Expr).args[2], true))
            end
        else
            push!(parts, parse!(parser, argument, is_layout))
        end
    end
    return term(parser, CALL, names, append!(parts, values), x)
end

@untyped function parse!(parser::Parser, x, is_static::Bool=false)::Term
    number = temporary_of(parser, x)
    if number !== nothing
        parser.is_read[number] = true
        return term(parser, TEMPORARY, number, Term[], x)
    end
    x isa Expr || return operand!(parser, x, is_static)
    is_dotted(x) && return parse_dotted!(parser, x)
    x.head === :ref && !is_static &&
        return term(parser, ELEMENT, nothing, [parse_part!(parser, x, false)], x)
    must_trace(parser, x) || return operand!(parser, x, is_static)
    x.head === :call && return parse_call!(parser, x)
    x.head === Symbol("'") &&
        return parse_call!(parser, Expr(:call, GlobalRef(Base, :adjoint), x.args[1]))
    x.head === :tuple && !holds_for_any(item -> is_form(item, :(=)), x.args) &&
        return parse_call!(parser, Expr(:call, GlobalRef(Core, :tuple), x.args...))
    return reject(parser, x,
        "only calls, dotted calls and indexing can use what the block computes")
end

@untyped function bind!(parser::Parser, name::Symbol, x, source)::Nothing
    value = parse!(parser, x)
    if is_form(x, :ref) && !parser.has_views
        value = term(parser, CALL, Symbol[], [literal(parser, copy), value], x)
    end
    push!(parser.temporaries, name)
    push!(parser.is_read, false)
    parser.value = length(parser.temporaries)
    push!(parser.statements, term(parser, BIND, parser.value, [value], source))
    return
end

function parse_write!(parser::Parser, x::Expr)::Nothing
    target, source = x.args
    added = length(parser.operands)
    destination = is_form(target, :ref) ? parse_part!(parser, target, true) : parse!(parser, target)
    value = nothing
    if destination.form == TEMPORARY
        value = destination.value
    elseif destination.form == OPERAND && destination.value::Int > added
        value, call = gensym(), pop!(parser.code)::Expr
        push!(parser.code, Expr(:local, Expr(:(=), value, call.args[3])),
            Expr(:call, add!, FRAME, value))
    elseif destination.form == OPERAND
        value = esc(target)
    end
    result = parse!(parser, source)
    if x.head !== :.=
        operator = Symbol(chop(String(x.head); head=1))
        result = term(parser, DOTTED, nothing, [parse!(parser, operator), destination, result], x)
    end
    push!(parser.statements, term(parser, WRITE, nothing, [destination, result], x))
    while is_form(target, :ref) || callee_name(target) in LAYOUT_FUNCTIONS
        target = (target::Expr).args[is_form(target, :call) ? 2 : 1]
    end
    push!(parser.written, target)
    parser.value = value
    return
end

@untyped function parse_statement!(parser::Parser, x, is_last::Bool)::Nothing
    if x isa LineNumberNode
        parser.location = x
        push!(parser.code, x)
    elseif is_form(x, :block) || is_form(x, :views)
        had_views = parser.has_views
        parser.has_views |= is_form(x, :views)
        for (i, inner) in enumerate((x::Expr).args)
            parse_statement!(parser, inner, is_last && i == length((x::Expr).args))
        end
        parser.has_views = had_views
    elseif is_assignment(x) && undotted((x::Expr).head) !== nothing
        parse_write!(parser, x)
    elseif is_assignment(x)
        parse_assignment!(parser, x)
    elseif is_last && (has_dots(x) || !isempty(parser.statements)) && !is_control(x)
        bind!(parser, gensym(), x, x)
    elseif isempty(parser.statements) && !has_dots(x)
        push!(parser.code, in_julia(parser, x))
        empty!(parser.shared)
    else
        reject(parser, x, "a block holds dotted statements and assignments; move this outside it")
    end
    return
end

function parse_assignment!(parser::Parser, x::Expr)::Nothing
    target, source = x.args
    x.head === :(=) || (source = Expr(:call, Symbol(chop(String(x.head))), target, source))
    is_part = is_form(source, :ref) && must_trace(parser, Expr(:tuple, source))
    if must_trace(parser, source) || is_part || temporary_of(parser, target) !== nothing
        target isa Symbol || reject(parser, x, "only a name can be given a traced value; use .=")
        return bind!(parser, target, source, x)
    end
    is_form(target, :ref) && !isempty(parser.statements) &&
        reject(parser, x, "it would write before the statements above it have run; use .=")
    watch!(parser, source)
    # Under its new name, a destination is still known to be one.
    is_path(source) && holds_for_any(path -> is_within(source, path), parser.written) &&
        push!(parser.written, target)
    parser.value = gensym()
    push!(parser.code, Expr(:local, Expr(:(=), parser.value, in_julia(parser, x))))
    empty!(parser.shared)
    return
end

@untyped function expand_block(caller::Module, location::LineNumberNode, body)::Expr
    parser = Parser([], Term[], Pair{Any,Term}[], Symbol[], Bool[], [], [], location, false,
        nothing)
    parse_statement!(parser, expanded(caller, body), true)
    isempty(parser.statements) && reject(parser, body, "it has no dotted statement")
    stored, after, value = Int[], Any[], parser.value
    for (number, name) in enumerate(parser.temporaries)
        temporary_of(parser, name) == number || continue
        is_stored = !parser.is_read[number] || number === parser.value
        is_stored && push!(stored, number)
        result = is_stored ? Expr(:call, getfield, :results, length(stored)) : Unstored(name)
        number === parser.value && (value = result)
        Base.isgensym(name) || push!(after, Expr(:(=), esc(name), result))
    end
    block = Block(parser.statements, length(parser.temporaries), parser.operands, stored)
    return Expr(:block, Expr(:local, Expr(:(=), FRAME, Expr(:call, open_frame, block))),
        parser.code...,
        Expr(:local, Expr(:(=), :results, Expr(:call, launch, block, FRAME))), after..., value)
end

"""
    @fuse statement
    @fuse begin statements... end

Runs dotted statements as one kernel, in place and with no copy:

    @fuse begin
        m .= β1 .* m .+ (1 - β1) .* g
        v .= β2 .* v .+ (1 - β2) .* g .^ 2
        p .-= η .* (m ./ (1 - β1^t)) ./ (sqrt.(v ./ (1 - β2^t)) .+ ϵ)
    end

Julia evaluates the parts with no dots first. A name that the block assigns with `=` and then reads
is a temporary, which is never stored. What cannot be traced throws a [`TraceError`](@ref).
"""
macro fuse(body)
    return expand_block(__module__, __source__, body)
end
