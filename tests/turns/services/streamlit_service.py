import json

import streamlit

from tests.turns.services.common import texts

if prompt := streamlit.chat_input():
    streamlit.write_stream(texts(*json.loads(prompt)))
