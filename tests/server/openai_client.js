// Calls the server at the first argument with the official client, and prints what came back.

import OpenAI from "openai";

const client = new OpenAI({ baseURL: process.argv[2], apiKey: "none" });
const request = JSON.parse(process.argv[3]);
const whole = await client.chat.completions.create(request);
const streamed = await client.chat.completions.stream(request).finalChatCompletion();
const status = await client.chat.completions
  .create({ ...request, logprobs: true })
  .catch((error) => error.status);
console.log(JSON.stringify({ whole, streamed, status }));
