#include "compiler/gates/defaults.h"

// Runs with no near ties, short answers that reach the stop token, free prose, code, and another script.
const Prompt DEFAULT_PROMPTS[DEFAULT_PROMPT_COUNT] = {
    {.raw = "Monday, Tuesday, Wednesday,", .max_tokens = 16},
    {.raw = "def is_even(number):\n", .max_tokens = 24},
    {.raw = "Ice floats on water because", .max_tokens = 32},
    {.chat = "What is the capital of Italy?", .max_tokens = 24},
    {.chat = "Reply with one word: what colour is grass?", .max_tokens = 24},
    {.chat = "Explain briefly why we have seasons.", .max_tokens = 48},
    {.chat = "请用一句话介绍长城。", .max_tokens = 24},
};

const char DEFAULT_TEXT[] =
    "The ferry left the harbour at six, an hour before sunrise. Marta had made the crossing many times,"
    " but never in winter, and she was surprised by how few people were on board. A man in a yellow "
    "coat slept across three seats. Two students shared a flask of coffee and argued quietly about an "
    "exam. \"We'll be late,\" said the steward, wiping the counter. \"The wind has turned, and the "
    "captain won't hurry for anyone.\"\n\n"
    "Tides are caused mainly by the Moon, whose gravity pulls more strongly on the near side of the "
    "Earth than on the far side. Most coasts therefore see two high tides a day, about 12 hours and 25 "
    "minutes apart. When the Sun and the Moon are in line, their effects add up and the range is "
    "greatest.\n\n"
    "To make a simple loaf, mix 500 g of flour with 350 ml of warm water, 10 g of salt and a teaspoon "
    "of yeast. Cover the bowl and leave it overnight. In the morning, shape the dough, let it rise for "
    "another hour, and bake it at 230 degrees until the crust is dark.\n\n"
    "def median(values):\n"
    "    \"\"\"Return the middle value of a non-empty list.\"\"\"\n"
    "    ordered = sorted(values)\n"
    "    middle = len(ordered) // 2\n"
    "    if len(ordered) % 2 == 1:\n"
    "        return ordered[middle]\n"
    "    return (ordered[middle - 1] + ordered[middle]) / 2\n\n"
    "Question: A school orders 14 boxes of pencils, with 24 pencils in each box. If the pencils are "
    "shared equally among 8 classes, how many does each class get?\n"
    "Answer: There are 14 * 24 = 336 pencils in all, so each class gets 336 / 8 = 42 pencils.\n\n"
    "Dear Mr. Okafor,\n"
    "Thank you for your message of 3 March. I am sorry that the replacement part has not arrived. We "
    "sent it again this morning, and you should have it by Friday. If it does not fit, please let us "
    "know and we will refund the full price.\n\n"
    "{\"order\": 1042, \"status\": \"shipped\", \"items\": [{\"name\": \"hinge\", \"quantity\": 4}, "
    "{\"name\": \"handle\", \"quantity\": 2}]}\n\n"
    "Printing with movable type spread through Europe in the second half of the fifteenth century. "
    "Books that had taken months to copy by hand could now be produced in the hundreds, and their price"
    " fell quickly. Historians still disagree about how much of the religious and scientific change "
    "that followed was due to the press itself.\n\n"
    "Le marché ouvre tous les samedis sur la place de l'église. On y trouve des légumes, du fromage et "
    "du pain frais.\n"
    "Der Zug nach Hamburg hat heute zwanzig Minuten Verspätung. Wir bitten um Entschuldigung.\n"
    "La biblioteca cierra a las ocho, pero los libros se pueden devolver a cualquier hora.\n"
    "今天早上下了一场大雨，所以我们决定留在家里看书。下午天气转晴，孩子们就去公园玩了。\n"
    "Вечером мы долго гуляли по городу и говорили о работе.\n\n"
    "A computer's memory is arranged in levels. The registers are the fastest and the smallest, the "
    "caches come next, and main memory is larger but much slower. A program that reads its data in "
    "order usually runs faster than one that jumps about, because the processor can fetch what it will "
    "need before it is asked.\n";
