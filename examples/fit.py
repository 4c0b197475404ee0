"""The README's net, in Python."""

import topcell as tc

inputs = tc.randn(1000, 4)
targets = inputs.sin().sum(1, keepdim=True)
net = tc.nn.Sequential(tc.nn.Linear(4, 32), tc.tanh, tc.nn.Linear(32, 1))
parameters = net.parameters()
adam = tc.optim.Adam(parameters, lr=1e-2)
train = tc.Cell("train")

before = tc.mse_loss(net(inputs), targets)
for x, y in tc.nn.Loader([inputs, targets], batch_size=64, shuffle=True):
    with tc.Tape(train, [x, y]) as tape:
        adam.step(tape.gradient(tc.mse_loss(net(x), y), parameters))
print(train.explain(), train.stats(), sep="\n")
print(f"loss: {before:.2f} before, {tc.mse_loss(net(inputs), targets):.2f} after")
