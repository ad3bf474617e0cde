"""`POST /predict`."""

from fastapi import APIRouter, Request, Response

from agora_service.analysis.predict import PredictRequest, PredictResponse, predict
from agora_service.api.bodies import JSON, parse_body_as
from agora_service.api.spool import spooled

router = APIRouter()


@router.post("/predict", operation_id="predict", response_model=PredictResponse)
async def predict_runtimes(request: Request) -> Response:
    """Predict a job's runtime on other clusters from its measured runs."""
    async with spooled(request) as body:
        return Response(await body.hand_to(_predict), media_type=JSON)


def _predict(content: bytes) -> str:
    return predict(parse_body_as(content, PredictRequest)).model_dump_json()
