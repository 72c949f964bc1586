import flask

from tests.turns.services.slow_places import InAThread, answer_in_a_thread

app = flask.Flask(__name__)


@app.get("/thread/<scene>")
def in_a_thread(scene):
    getattr(InAThread, scene, InAThread.nothing)()
    return flask.Response(answer_in_a_thread(scene), mimetype="text/event-stream")
