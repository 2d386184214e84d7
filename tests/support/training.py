"""A tiny model learns the sums of the test runner, under Hugging Face's Trainer: `python training.py FOLDER`.

It stops after each checkpoint until it reads a line. The first checkpoint's weights stay half written until the last
one is due, as behind a slow copy.
"""

import sys
from pathlib import Path

COUNT, EVERY, STEPS = 20, 15, 60


def main(out):
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["<end>", "sums:", "+", "=", *map(str, range(2 * COUNT))]
    plain = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token="<end>"))
    plain.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=plain, eos_token="<end>", pad_token="<end>")
    rows = [tokenizer.encode(f"sums: {n} + {n} = {2 * n} <end>") for n in range(COUNT)]
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(words), bos_token_id=0, eos_token_id=0, **sizes)
    first = out / f"checkpoint-{EVERY}/model.safetensors"
    rest = bytearray()

    class Trainer(transformers.Trainer):
        def save_model(self, *args, **kwargs):
            if self.state.global_step == STEPS:
                first.write_bytes(first.read_bytes() + rest)
            super().save_model(*args, **kwargs)
            if self.state.global_step == EVERY:
                whole = first.read_bytes()
                rest.extend(whole[len(whole) // 2 :])
                first.write_bytes(whole[: len(whole) // 2])

    class Pause(transformers.TrainerCallback):
        def on_save(self, *_, **__):
            sys.stdin.readline()

    schedule = {"max_steps": STEPS, "save_steps": EVERY, "learning_rate": 2e-3, "per_device_train_batch_size": COUNT}
    Trainer(
        transformers.LlamaForCausalLM(config),
        transformers.TrainingArguments(out, use_cpu=True, report_to="none", disable_tqdm=True, **schedule),
        train_dataset=[{"input_ids": row, "labels": [-100] * 5 + row[5:]} for row in rows],
        processing_class=tokenizer,
        callbacks=[Pause()],
    ).train()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
