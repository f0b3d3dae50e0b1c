# The settings, counters, bundles and profile of the whole process.

const COUNTERS = (:traces, :compiles, :cache_hits, :cache_misses, :launches, :interpreted_launches,
    :allocations)

"Counts since the process began: `$(join(COUNTERS, "`, `"))`."
function stats()::NamedTuple{COUNTERS,NTuple{7,Int}}
    words = Ref((8 * sizeof(Int), 0, 0, 0, 0, 0, 0, 0))
    check(@ccall LIBRARY.hotfuse_get_stats(words::Ref{NTuple{8,Int}})::Int32)
    return NamedTuple{COUNTERS}(Base.tail(words[]))
end

"Returns once no compile is pending."
wait_for_compiles()::Nothing =
    check(@ccall gc_safe = true LIBRARY.hotfuse_wait_for_compiles()::Int32)

"""
    set_option(name, value)

Changes a setting, in the words of its environment variable: `set_option(:threads, 4)`.
"""
function set_option(name::Union{Symbol,AbstractString}, value)::Nothing
    key, text = String(name)::String, string(value)::String
    return check(@ccall LIBRARY.hotfuse_set_option(key::Cstring, text::Cstring)::Int32)
end

"The text of a setting."
function get_option(name::Union{Symbol,AbstractString})::String
    key, text = String(name)::String, Ref{Cstring}()
    check(@ccall LIBRARY.hotfuse_get_option(key::Cstring, text::Ref{Cstring})::Int32)
    return unsafe_string(text[])
end

"Loads a bundle that `hotfuse precompile` made. Its kernels serve the process until that ends."
function load_bundle(path::AbstractString)::Nothing
    @receive hotfuse_load_bundle((String(path)::String)::Cstring)
    return
end

"""
    profile_range(f, name)

Returns `f()`, which a profile shows as a range of that name, such as "epoch".
"""
function profile_range(f, name::AbstractString)
    text, range = String(name)::String, Ref{UInt64}()
    check(@ccall LIBRARY.hotfuse_profile_range_begin(text::Cstring, range::Ref{UInt64})::Int32)
    try
        return f()
    finally
        @ccall LIBRARY.hotfuse_profile_range_end(range[]::UInt64)::Cvoid
    end
end
