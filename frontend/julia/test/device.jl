@testset "$name" for name in Hotfuse.devices()
    host, row = rand(Float32, 5, 3), rand(Float32, 1, 3)
    x = DeviceArray(host, name)
    @test Hotfuse.device(x) == name && size(x) == (5, 3) && Array(x) == host
    @test Array(view(x, 5:-2:1, 2:3)) == host[5:-2:1, 2:3]
    @test contains(repr(x), name)

    y = DeviceArray{Float32}(undef, 5, 3; device=name)
    update!(x, y, s) = @fuse begin
        y .= x .* s
        x .+= y
    end
    update!(x, y, 2f0)
    @test counted(() -> update!(x, y, 0.5f0), :launches) == 1
    Hotfuse.synchronize(x)
    @test agree(Array(x), 4.5f0 * host) && agree(Array(y), 1.5f0 * host)

    copyto!(x, host)
    deepcopy(x) .= 0
    @fuse x[2:2, :] .= row
    host[2:2, :] .= row
    value, (slope,) = value_and_gradient(x -> sum(abs2, x), x)
    @test agree(value, sum(abs2, host)) && Hotfuse.device(slope) == name && Array(slope) == 2host
    @test Array(x .^ 2 .+ row) == host .^ 2 .+ row
    @test agree(Array(sum(x; dims=1)), sum(host; dims=1))
    @test_throws "one element at a time" x[1, 1]
    @test_throws "one element at a time" [element for element in x]
end

@test_throws Hotfuse.Error DeviceArray([1.0], "cuda:99")
@test_throws ArgumentError DeviceArray(["text"])
