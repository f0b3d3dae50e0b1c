# The C API of hotfuse.h. Julia's first dimension is the library's last axis, so every shape is
# reversed on its way across. Column-major order and broadcasting then agree, with no copy.

const LIBRARY = "libhotfuse.so.0"
const Handle = Ptr{Cvoid}

const Element =
    Union{Bool,Int8,Int16,Int32,Int64,UInt8,UInt16,UInt32,UInt64,Float16,Float32,Float64}

# By the value of hotfuse_dtype. Julia has no bfloat16.
const DTYPES = (Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Nothing,
    Float32, Float64)

for (code, T) in enumerate(DTYPES)
    T <: Element && @eval dtype(::$T)::Int32 = $code
end
const DTYPE_CODES = IdDict{Type,Int32}(T => dtype(zero(T)) for T in Base.uniontypes(Element))

const STATUS_MEMORY = Int32(6)
const STATUS_STOPPED = Int32(10)

"A failure that the library reports. Its shapes list the dimensions last to first."
struct Error <: Exception
    status::Int32
    message::String
end

Base.showerror(io::IO, error::Error) = print(io, "Hotfuse.Error: ", error.message)

@noinline fail(status::Int32) =
    throw(Error(status, unsafe_string(@ccall LIBRARY.hotfuse_last_error()::Cstring)))

check(status::Int32)::Nothing = status == 0 ? nothing : fail(status)

"Calls a C function whose last parameter receives a value, and gives that."
macro receive(call::Expr)
    name, arguments = call.args[1], call.args[2:end]
    return esc(:(
        let received = Ref{Handle}()
            check(@ccall LIBRARY.$name($(arguments...), received::Ref{Handle})::Int32)
            received[]
        end
    ))
end

"Once it is open, the loader finds it by its name alone."
function open_library()::Nothing
    built = normpath(@__DIR__, "..", "..", "..", "build", "lib", LIBRARY)
    path = get(ENV, "HOTFUSE_LIBRARY", "")
    isempty(path) && (path = isfile(built) ? built : LIBRARY)
    try
        Libc.Libdl.dlopen(path)
    catch cause
        error("Hotfuse needs $LIBRARY: build or install it with CMake, or set HOTFUSE_LIBRARY to ",
            "its path.\n", sprint(showerror, cause))
    end
    return
end

struct Device
    kind::Int32
    index::Int32
end

const CPU = Device(0, 0)

device_name(device::Device)::String =
    device == CPU ? "cpu" : string(device.kind == 1 ? "cuda:" : "hip:", device.index)

struct Buffer
    struct_size::Csize_t
    data::Ptr{Cvoid}
    dtype::Int32
    rank::Int32
    shape::Ptr{Int}
    strides::Ptr{Int}
    device::Device
    name::Ptr{UInt8}
end

struct RunOptions
    struct_size::Csize_t
    stream::Ptr{Cvoid}
end

struct Info
    struct_size::Csize_t
    kind::Int32
    dtype::Int32
    integer::Int64
    real::Float64
    string::Ptr{UInt8}
    count::Csize_t
    shape::Ptr{Int}
    is_traced::Int32
    is_weak::Int32
end

function info(handle::Handle)::Info
    found = Ref(Info(sizeof(Info), 0, 0, 0, 0, C_NULL, 0, C_NULL, 0, 0))
    check(@ccall LIBRARY.hotfuse_get_info(handle::Handle, found::Ref{Info})::Int32)
    return found[]
end

function memory_of(array::Handle)::Buffer
    found = Ref(Buffer(sizeof(Buffer), C_NULL, 0, 0, C_NULL, C_NULL, CPU, C_NULL))
    check(@ccall LIBRARY.hotfuse_array_view(array::Handle, found::Ref{Buffer})::Int32)
    return found[]
end

retain(handle::Handle)::Handle = @ccall LIBRARY.hotfuse_retain(handle::Handle)::Handle
release(handle::Handle)::Nothing = @ccall LIBRARY.hotfuse_release(handle::Handle)::Cvoid

"A value that lasts until it is collected. In a package's image, its handle becomes null."
mutable struct Value
    handle::Handle
    Value(handle::Handle) = finalizer(release, new(handle))
end

release(value::Value)::Nothing = release(value.handle)
Base.deepcopy_internal(value::Value, ::IdDict) = value

"Values that are released together."
const Scope = Vector{Handle}

own!(scope::Scope, handle::Handle)::Handle = (push!(scope, handle); handle)

@untyped function with_scope(body)
    scope = Scope()
    try
        return body(scope)
    finally
        foreach(release, scope)
    end
end

"`x` as a value: a number, a string, an element type, a list, a record or `nothing`."
@untyped function handle!(scope::Scope, x)::Handle
    x isa Handle && return x
    x isa Node && return handle_of(x)
    made = if x === nothing
        @receive hotfuse_make_none()
    elseif x isa Bool
        @receive hotfuse_make_bool(x::Cint)
    elseif x isa Int
        @receive hotfuse_make_integer(x::Int64)
    elseif x isa Float64
        @receive hotfuse_make_real(x::Float64)
    elseif x isa String
        @receive hotfuse_make_string(x::Cstring)
    elseif x isa DataType
        @receive hotfuse_make_dtype(DTYPE_CODES[x]::Int32)
    elseif x isa Vector{Int}
        @receive hotfuse_make_integers(x::Ptr{Int}, length(x)::Csize_t)
    elseif x isa Record
        items, keys = handles!(scope, x.items), x.keys
        @receive hotfuse_make_record(keys::Ptr{Cstring}, items::Ptr{Handle}, length(keys)::Csize_t)
    else
        items = handles!(scope, x isa Vector{Node} ? Vector{Any}(x) : x::Vector{Any})
        @receive hotfuse_make_list(items::Ptr{Handle}, length(items)::Csize_t)
    end
    return own!(scope, made)
end

handles!(scope::Scope, items::Vector{Any})::Vector{Handle} =
    Handle[handle!(scope, x) for x in items]

struct Record
    keys::Vector{String}
    items::Vector{Any}
end

struct Keyword
    name::Symbol
    value::Any
end

"Calls a function, or the built-in of that name."
@untyped function apply!(scope::Scope, callee, arguments...)::Handle
    count = length(arguments)
    values, names = Vector{Handle}(undef, count), fill(Ptr{UInt8}(0), count)
    for i in 1:count
        x = arguments[i]
        x isa Keyword && (names[i] = Base.unsafe_convert(Ptr{UInt8}, x.name))
        values[i] = handle!(scope, x isa Keyword ? x.value : x)
    end
    f = callee isa String ? own!(scope, @receive hotfuse_builtin(callee::Cstring)) : callee::Handle
    return own!(scope,
        @receive hotfuse_call(f::Handle, values::Ptr{Handle}, names::Ptr{Ptr{UInt8}},
            count::Csize_t))
end

item!(scope::Scope, list::Handle, index::Int)::Handle =
    own!(scope, @receive hotfuse_get_item(list::Handle, (index - 1)::Csize_t))

items!(scope::Scope, list::Handle)::Vector{Handle} =
    Handle[item!(scope, list, i) for i in 1:Int(info(list).count)]

field!(scope::Scope, record::Handle, key::String)::Handle =
    own!(scope, @receive hotfuse_get_field(record::Handle, key::Cstring))
