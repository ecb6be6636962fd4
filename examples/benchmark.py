"""Compare detectors of your own by proof. Any torch module, ONNX model or path will do."""

import torch
from torch import nn

from verify import load_data, load_system, verify_detectors, write_report

torch.manual_seed(0)
mnist = load_data("mnist-5k")
x, y = torch.tensor(mnist.x), torch.tensor(mnist.y)
train, clean, test = torch.randperm(len(x)).split([4400, 500, 100])
classifier = nn.Sequential(nn.Flatten(), nn.Linear(784, 24), nn.ReLU(), nn.Linear(24, 10))
optimiser = torch.optim.Adam(classifier.parameters(), lr=0.003)
for batch in train.repeat(10).split(100):
    optimiser.zero_grad()
    nn.functional.cross_entropy(classifier(x[batch]), y[batch]).backward()
    optimiser.step()

detectors = {  # In both, a low score is suspicious.
    "top-logit": nn.Sequential(classifier, nn.Unflatten(1, (1, 10)), nn.MaxPool1d(10)),
    "mean-ink": nn.AvgPool2d(28),
}
options = {"adversarial": "low", "false_alarm_rate": 0.05, "calibration": x[clean]}
system = load_system(classifier, detectors, input_shape=(1, 28, 28), **options)
run = verify_detectors(system, (x[test], y[test]), ["2/255", "8/255"], "runs/mine", baseline=True)
for rate in run.rates():
    print(f"{rate.detector:9} {rate.metric} {rate.eps:.3f}: {rate.lower:.0%} to {rate.upper:.0%}")
print(write_report(run.folder))
