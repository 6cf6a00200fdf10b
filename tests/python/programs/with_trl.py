"""Fine-tunes a tiny Llama with TRL's defaults, which take bfloat16 and every GPU."""

import tempfile

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

words = Tokenizer(models.WordLevel({"<end>": 0, "one": 1, "two": 2}, "<end>"))
words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>", pad_token="<end>")
sizes = {
    "hidden_size": 8,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
model = LlamaForCausalLM(LlamaConfig(vocab_size=3, **sizes))
rows = Dataset.from_list([{"text": "one two " * length} for length in range(1, 9)])
with tempfile.TemporaryDirectory() as folder:
    settings = SFTConfig(folder, max_steps=2, per_device_train_batch_size=2, report_to="none")
    SFTTrainer(model, settings, train_dataset=rows, processing_class=tokenizer).train()
own = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
torch.distributed.broadcast(first := own.clone(), 0)
print("result", settings.world_size, own.is_cuda and own.equal(first))
