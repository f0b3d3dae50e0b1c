"""Random programs over square matrices, which mix what the partitioner must keep apart."""

STATEMENTS = [
    "{new} = {a} + {b} * 0.5",
    "{new} = ({a} @ {b}).tanh()",
    "{new} = {a}.softmax(0) - {b}.mean(1, True)",
    "{new} = {a}.T",
    "{new} = {a}.T.reshape(-1).view(n, n)",
    "{new} = {a}[None].expand(2, n, n).unbind()[1]",
    "{new} = torch.cat({a}.split([1, n - 1], 1)[::-1], 1)",
    "{new} = {a}.clone()",
    "{new} = torch.full((n, n), 0.25, dtype=x.dtype)",
    "{new} = {a} * (torch.arange({b}[1:].numel() + n).view(n, -1) % 3)",
    "{new} = {a}.cummax(1)[0]",
    "{new} = {a}.T.logcumsumexp(0)",
    "{new} = {a} * torch.rand(n)",
    "{written}.mul_(0.5)",
    "{written}.add_({a}.sin())",
    "{written}[1:, ::2] = {a}[:-1, ::2] * 2",
    "{written}.diagonal().copy_({a}.sum(0))",
    "{written}[0].zero_()",
]


def random_program(draws, trains):
    """Autograd refuses most writes, so a program that trains writes only to its last input."""
    names, lines = ["x", "y", "z"], ["def program(x, y, z):", "n = x.shape[0]"]
    for number in range(draws.randint(4, 14)):
        statement, operands = draws.choice(STATEMENTS), names[: 2 if trains else 3] + names[3:]
        a, b = draws.choices(operands, k=2)
        if trains and "{written}" in statement:
            statement, a = statement.replace("{written}", "z"), f"{a}.detach()"
        lines.append(statement.format(new=f"v{number}", a=a, b=b, written=draws.choice(names)))
        names += [f"v{number}"] * ("{new}" in statement)
    # PyTorch drops a draw that nothing uses, which would shift the later ones.
    drawn = [line.split()[0] for line in lines if "torch.rand" in line]
    lines.append(
        f"return {', '.join(draws.choices(names, k=3) + drawn)}, x * {names[-1]}.detach().clone()"
    )
    return "\n    ".join(lines)
