"""The monitor in a FastAPI application, with its dashboard under /jobs. From this folder:

dramatiq fastapi_app &
QMON_WEB_TOKEN=change-me uvicorn fastapi_app:app
"""

import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from fastapi import FastAPI

from dramatiq_qmon import QueueMonitor
from dramatiq_qmon.web import create_app

broker = RedisBroker(url=os.environ.get("QMON_BROKER_URL", "redis://localhost:6379/0"))
broker.add_middleware(monitor := QueueMonitor())
dramatiq.set_broker(broker)

app = FastAPI()
# An application with its own users passes `authorize` in place of a token.
app.mount("/jobs", create_app(monitor.admin, token=os.environ.get("QMON_WEB_TOKEN")))


@dramatiq.actor(queue_name="interactive")
def reset_password(customer: int) -> None:
    print("mailing", customer)


@app.post("/customers/{customer}/reset")
def ask_for_reset(customer: int) -> dict[str, str]:
    return {"job_id": reset_password.send(customer).message_id}
