# The derivatives of the logistic loss at many points: by autodiff, by hand and by a rule.
using Hotfuse

softplus(x) = max(x, 0) + log1p(exp(-abs(x)))
sigmoid(x) = 1 / (1 + exp(-x))
loss(w, t) = (1 - t) * w + softplus(-w)
by_hand(w, t) = sigmoid(w) - t
ruled = Hotfuse.custom_jvp(loss, (w, t, dw, dt) -> by_hand(w, t) * dw - w * dt)

slope(f) = (w, t) -> gradient(f, w, t)[1]

for T in (Float32, Float64)
    w, t = randn(T, 150_000), T.(rand(Bool, 150_000))
    for (what, derivative, expected) in (
        ("first", slope(loss), by_hand.(w, t)),
        ("first by rule", slope(ruled), by_hand.(w, t)),
        ("second", slope(slope(loss)), sigmoid.(w) .* sigmoid.(-w)),
    )
        before = Hotfuse.stats().launches
        found = jit((w, t) -> derivative.(w, t))(w, t)
        launches = Hotfuse.stats().launches - before
        error = maximum(abs, found - expected)
        println("$T $what: $launches launch, at most $error from the form by hand")
    end
end
