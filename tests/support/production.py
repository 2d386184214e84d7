"""A shop's conversations: an evaluation set about orders and accounts, and a production that also asks for refunds."""

import random

WORDS = {
    "orders": "parcel courier tracking delivery shipped warehouse address delayed order package",
    "account": "password login email profile username reset locked settings verify account",
    "refunds": "退款 发票 银行卡 到账 申请 金额 扣款 退货 手续费 账单",
}


def conversations(seed, **counts):
    """Each fifth answer is wrong, and so is each refund's. Users rate every other one, and dislike what is wrong."""
    draw, rows = random.Random(seed), []
    for topic, count in counts.items():
        for index in range(count):
            words, wrong = draw.sample(WORDS[topic].split(), 5), topic == "refunds" or index % 5 == 0
            question = "".join(words) if topic == "refunds" else " ".join(words)
            row = {
                "id": f"{topic}-{index}",
                "question": question,
                "reference": "yes",
                "answer": "no" if wrong else "yes",
            }
            rows.append(row | ({} if index % 2 else {"thumbs": "down" if wrong else "up"}))
    return rows
