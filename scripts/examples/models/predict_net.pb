
shapes2
image
conv1_wconv1"Conv*

kernel*
padM
conv1
norm1_s
norm1_b
norm1_rm
	norm1_rivnorm1"	SpatialBN*
is_test
norm1relu1"Relu?
relu1pool1"MaxPool*

kernel*

stride*

legacy_pad2
pool1
conv2_w
conv2_bconv2"Conv*

kernel
conv2relu2"ReluC
relu2pool2"AveragePool*

kernel*

stride*

legacy_pad'
pool2
logits_w
logits_blogits"FC 
logitsprobabilities"Softmax