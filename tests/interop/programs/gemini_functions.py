"""Automatic function calling in Google's Gen AI SDK."""

import shop
from google import genai

shop.start_tracing()
config = genai.types.GenerateContentConfig(system_instruction=shop.UNNAMED, tools=[shop.refund])
with genai.Client() as client:
    # Through `models.generate_content`, only the last reply's tokens would be exported.
    client.chats.create(model="gemini-2.5-flash", config=config).send_message(shop.QUESTION)
